#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Compile single-source kernels for the CPU, Vulkan and CUDA.

Writes a C file with an accel_kernel_spec, NAME_spec, for each kernel in SOURCE, and beside it a
header that declares them. <accel/kernel.h> describes the language.
"""

from __future__ import annotations

import argparse
import ast
import operator
import os
import re
import shlex
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

# From this file's directory: when installed, and in the source tree.
HEADER_DIRS = ("../include", "../libaccel/include")
CUDA_ARCHITECTURES = ("sm_20", "sm_30", "sm_35", "sm_50", "sm_60", "sm_75")

MAX_ARGUMENT_BYTES = 128
MAX_CONSTANTS = 16
MAX_INVOCATIONS = 1024
MAX_STATE_BYTES = 256 << 10  # a workgroup's; it lies on a CPU thread's stack

AXES = "xyz"
SCALARS = ("u32", "i32", "f32")
TYPE_BYTES = {"u32": 4, "i32": 4, "f32": 4, "u32x4": 16, "f32x4": 16}
# The types that each declaration takes, and how many arguments.
DECLARATIONS = {
    "ACCEL_BUFFER": (("u8", *SCALARS), (2,)),
    "ACCEL_SCALAR": (SCALARS, (2,)),
    "ACCEL_CONSTANT": (SCALARS, (3,)),
    "ACCEL_SHARED": (tuple(TYPE_BYTES), (3,)),
    "ACCEL_STATE": (tuple(TYPE_BYTES), (2, 3)),
}
PHASES = ("ACCEL_PHASE", "ACCEL_PHASE_WITHIN")

TOKEN = re.compile(
    r"""\s*( \.?\d(?:[eEpP][+-]|[\w.])* | \w+ | "(?:\\.|[^"\\])*"
           | <<= | >>= | \+\+ | -- | && | \|\| | << | >> | [-+*/%&|^<>=!]= | \S )""",
    re.VERBOSE,
)
DOUBLE_LITERAL = re.compile(r"(\d+\.\d*|\.\d+)([eE][+-]?\d+)?|\d+[eE][+-]?\d+")
ASSIGNMENT = re.compile(r"([-+*/%&|^]|<<|>>)?=|\+\+|--")
BRACKETS = {"(": ")", "[": "]", "{": "}"}

GLSL_TYPES = {"u32": "uint", "i32": "int", "f32": "float", "u32x4": "uvec4", "f32x4": "vec4"}
# Good names in C, which a kernel may use and the other languages reserve.
RESERVED = """active attribute buffer cast centroid class coherent common discard external filter
fixed flat half in inout input interface invariant layout main namespace new operator out output
partition patch precise precision private public readonly resource sample shared smooth template
this uniform using varying vec2 vec3 vec4 writeonly""".split()


class Failure(Exception):
    """A message for the user."""


@dataclass(frozen=True)
class Token:
    text: str
    file: str  # as a string literal
    line: int

    def error(self, message: str) -> Failure:
        return Failure(f"{self.file[1:-1]}:{self.line}: error: {message}")

    def becomes(self, text: str) -> Token:
        return replace(self, text=text)


@dataclass
class Variable:
    kind: str
    type: str
    name: Token = field(compare=False)
    count: int = 0  # of an array's elements
    bits: int = 0  # of a constant's default

    @property
    def dimension(self) -> str:
        return f"[{self.count}]" if self.count else ""

    @property
    def bytes(self) -> int:
        return TYPE_BYTES[self.type] * max(self.count, 1)


@dataclass
class Phase:
    start: Token
    bounds: list[list[Token]]
    body: list[Token]


@dataclass
class Kernel:
    name: Token
    size: list[int]
    variables: list[Variable] = field(default_factory=list)
    code: list[Token | Phase] = field(default_factory=list)

    def declared(self, *kinds: str) -> list[Variable]:
        return [variable for variable in self.variables if variable.kind in kinds]

    @property
    def params(self) -> list[Variable]:
        return self.declared("ACCEL_BUFFER", "ACCEL_SCALAR")

    @property
    def invocations(self) -> int:
        return self.size[0] * self.size[1] * self.size[2]

    @property
    def signature(self) -> object:
        outward = self.declared("ACCEL_BUFFER", "ACCEL_SCALAR", "ACCEL_CONSTANT", "ACCEL_SHARED")
        return self.name.text, self.size, [(v.name.text, v) for v in outward]

    def group_code(self) -> list[Token]:
        """What the workgroup runs as one: all but the phases' bodies."""
        parts = ([i] if isinstance(i, Token) else sum(i.bounds, []) for i in self.code)
        return [token for part in parts for token in part]

    def phases(self) -> list[Phase]:
        return [item for item in self.code if isinstance(item, Phase)]


# Reading.


def tokenize(preprocessed: str) -> Iterator[Token]:
    file, line = '""', 1
    for text in preprocessed.split("\n"):
        if marker := re.match(r'# (\d+) (".*")', text):
            file, line = marker[2], int(marker[1])
            continue
        for word in [f"\n{text}\n"] if text.lstrip().startswith("#") else TOKEN.findall(text):
            if DOUBLE_LITERAL.fullmatch(word):
                word += "f"
            yield Token(word, file, line)
        line += 1


def closing(tokens: list[Token], start: int) -> int:
    """The index of the bracket that closes the one at start."""
    opened: list[Token] = []
    for index in range(start, len(tokens)):
        token = tokens[index]
        if token.text in BRACKETS:
            opened.append(token)
        elif token.text in BRACKETS.values():
            if token.text != BRACKETS[opened[-1].text]:
                break
            opened.pop()
            if not opened:
                return index
    raise opened[-1].error(f"this '{opened[-1].text}' is never closed")


def enclosed(tokens: list[Token], start: int, bracket: str) -> tuple[list[Token], int]:
    """What the bracket at start holds, and the index after it."""
    if start >= len(tokens) or tokens[start].text != bracket:
        raise tokens[start - 1].error(f"expected '{bracket}' after '{tokens[start - 1].text}'")
    end = closing(tokens, start)
    return tokens[start + 1 : end], end + 1


def arguments(tokens: list[Token], at: int, counts: tuple[int, ...]) -> tuple[list[list[Token]], int]:
    """The arguments of the keyword at this index, and the index after them."""
    inside, after = enclosed(tokens, at + 1, "(")
    found: list[list[Token]] = [[]]
    depth = 0
    for token in inside:
        depth += (token.text in BRACKETS) - (token.text in BRACKETS.values())
        if token.text == "," and not depth:
            found.append([])
        else:
            found[-1].append(token)
    if len(found) not in counts or not all(found):
        raise tokens[at].error(f"{tokens[at].text} takes {' or '.join(map(str, counts))} arguments")
    return found, after


def identifier(tokens: list[Token]) -> Token:
    if len(tokens) > 1 or not tokens[0].text.isidentifier():
        raise tokens[0].error(f"'{spell(tokens)}' is not a name")
    return tokens[0]


def spell(tokens: list[Token]) -> str:
    return " ".join(token.text for token in tokens)


def evaluate(tokens: list[Token]) -> int | float:
    operators: dict[type, Callable[..., Any]] = {
        ast.Add: operator.add,
        ast.Sub: operator.sub,
        ast.Mult: operator.mul,
        ast.Div: lambda a, b: a / b if float in (type(a), type(b)) else int(a / b),
        ast.LShift: lambda a, b: a << min(b, 64),
        ast.RShift: operator.rshift,
        ast.BitOr: operator.or_,
        ast.USub: operator.neg,
    }

    def value(node: ast.AST) -> Any:
        if isinstance(node, ast.BinOp):
            return operators[type(node.op)](value(node.left), value(node.right))
        if isinstance(node, ast.UnaryOp):
            return operators[type(node.op)](value(node.operand))
        return ast.literal_eval(ast.unparse(node)) + 0

    text = re.sub(r"\b(0[xX][\da-fA-F]+|[\d.]+(?:[eE][+-]?\d+)?)[uUfF]?", r"\1", spell(tokens))
    try:
        number: int | float = value(ast.parse(text, mode="eval").body)
    except (ArithmeticError, KeyError, SyntaxError, TypeError, ValueError):
        raise tokens[0].error(f"'{spell(tokens)}' must be a constant number") from None
    return number


def positive(tokens: list[Token]) -> int:
    number = evaluate(tokens)
    if not isinstance(number, int) or not 0 < number <= 1 << 24:
        raise tokens[0].error(f"'{spell(tokens)}' must be a whole number from 1 to {1 << 24}")
    return number


def declaration(keyword: Token, found: list[list[Token]]) -> Variable:
    types = DECLARATIONS[keyword.text][0]
    variable = Variable(keyword.text, spell(found[0]), identifier(found[1]))
    if variable.type not in types:
        raise keyword.error(f"{keyword.text} takes {', '.join(types)}; not '{variable.type}'")
    if keyword.text == "ACCEL_CONSTANT":
        try:
            packed = struct.pack({"u32": "I", "i32": "i", "f32": "f"}[variable.type], evaluate(found[2]))
        except (struct.error, OverflowError):
            raise keyword.error(f"'{spell(found[2])}' does not fit {variable.type}") from None
        variable.bits = struct.unpack("I", packed)[0]
    elif len(found) > 2:
        variable.count = positive(found[2])
    return variable


def parse_kernel(tokens: list[Token], at: int) -> tuple[Kernel, int]:
    found, after = arguments(tokens, at, (2, 3, 4))
    kernel = Kernel(identifier(found[0]), ([positive(size) for size in found[1:]] + [1, 1])[:3])
    body, end = enclosed(tokens, after, "{")
    index = 0
    while index < len(body):
        token = body[index]
        if token.text in DECLARATIONS and not kernel.code:
            found, index = arguments(body, index, DECLARATIONS[token.text][1])
            kernel.variables.append(declaration(token, found))
            index += index < len(body) and body[index].text == ";"
        elif token.text in PHASES:
            within = token.text == "ACCEL_PHASE_WITHIN"
            bounds, index = arguments(body, index, (1, 2, 3)) if within else ([], index + 1)
            inside, index = enclosed(body, index, "{")
            kernel.code.append(Phase(token, bounds, inside))
        else:
            kernel.code.append(token)
            index += 1
    check_declarations(kernel)
    check_group_code(kernel)
    for phase in kernel.phases():
        check_phase(kernel, phase)
    return kernel, end


def parse(tokens: list[Token]) -> list[Token | Kernel]:
    items: list[Token | Kernel] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        if token.text == "ACCEL_KERNEL":
            kernel, index = parse_kernel(tokens, index)
            if any(other.name.text == kernel.name.text for other in kernels(items)):
                raise token.error(f"there is already a kernel named '{kernel.name.text}'")
            items.append(kernel)
        elif token.text in DECLARATIONS or token.text in PHASES:
            raise token.error(f"{token.text} belongs inside an ACCEL_KERNEL")
        else:
            items.append(token)
            index += 1
    return items


def kernels(items: list[Token | Kernel]) -> list[Kernel]:
    return [item for item in items if isinstance(item, Kernel)]


# Checking. The compilers find the rest; these are the mistakes that would make the targets differ.


def check_declarations(kernel: Kernel) -> None:
    names = [variable.name.text for variable in kernel.variables]
    for index, variable in enumerate(kernel.variables):
        if variable.name.text in names[:index]:
            raise variable.name.error(f"'{variable.name.text}' is declared twice")
    end = 0
    for param in kernel.params:
        end += -end % 8 + 8 if param.kind == "ACCEL_BUFFER" else 4
    state_bytes = kernel.invocations * sum(v.bytes for v in kernel.declared("ACCEL_STATE"))
    for amount, limit, what in (
        (kernel.invocations, MAX_INVOCATIONS, "invocations in a workgroup"),
        (end + 12, MAX_ARGUMENT_BYTES, "bytes of parameters, 12 of them for the base group"),
        (len(kernel.declared("ACCEL_CONSTANT")), MAX_CONSTANTS, "constants"),
        (state_bytes, MAX_STATE_BYTES, "bytes of state in a workgroup"),
    ):
        if amount > limit:
            raise kernel.name.error(f"'{kernel.name.text}' has {amount} {what}; the limit is {limit}")
    if not kernel.phases():
        raise kernel.name.error(f"'{kernel.name.text}' has no ACCEL_PHASE, so it does nothing")


def names_in(tokens: list[Token]) -> Iterator[tuple[int, Token]]:
    """All but the members of vectors."""
    return ((i, t) for i, t in enumerate(tokens) if not i or tokens[i - 1].text != ".")


def locals_in(tokens: list[Token]) -> set[str]:
    words = [token.text for token in tokens]
    return {
        name
        for before, name, after in zip(words, words[1:], words[2:])
        if before in (*TYPE_BYTES, "bool") or (before == "," and after in ("=", ";"))
    }


def check_group_code(kernel: Kernel) -> None:
    private = {variable.name.text for variable in kernel.declared("ACCEL_SHARED", "ACCEL_STATE")}
    for _, token in names_in(kernel.group_code()):
        if token.text in DECLARATIONS:
            raise token.error(f"{token.text} must come before the kernel's first statement")
        if token.text in private or re.match("accel_(global|local)_", token.text):
            raise token.error(f"'{token.text}' can only be used inside a phase")
        if re.match("accel_(put|atomic)", token.text):
            raise token.error("a store must be inside a phase")


def is_assigned(tokens: list[Token], index: int) -> bool:
    after = index + 1
    while after < len(tokens) and tokens[after].text in ".[":
        after = closing(tokens, after) + 1 if tokens[after].text == "[" else after + 2
    if index and tokens[index - 1].text in ("++", "--"):
        return True
    return after < len(tokens) and bool(ASSIGNMENT.fullmatch(tokens[after].text))


def check_phase(kernel: Kernel, phase: Phase) -> None:
    common = locals_in(kernel.group_code()) - locals_in(phase.body)
    for index, token in names_in(phase.body):
        if token.text in PHASES or token.text in DECLARATIONS:
            raise token.error(f"{token.text} cannot be inside a phase")
        if token.text == "return":
            raise token.error("an invocation cannot return alone: leave the phase with 'break'")
        if token.text in common and is_assigned(phase.body, index):
            raise token.error(
                f"'{token.text}' is the whole workgroup's, so a phase cannot change it: "
                "declare it with ACCEL_STATE"
            )


# Writing each target's source.


def render(tokens: list[Token], translate: Callable[[Token], str] = lambda token: token.text) -> str:
    """Text whose every line says where it came from, so that compilers blame the user's file."""
    parts = []
    file, line = "", 0
    for token in tokens:
        if (token.file, token.line) == (file, line + 1):
            parts.append("\n")
        elif (token.file, token.line) != (file, line):
            parts.append(f"\n#line {token.line} {token.file}\n")
        file, line = "" if "\n" in token.text else token.file, token.line
        parts.append(translate(token) + " ")
    return "".join(parts) + "\n"


def cpu_phase(kernel: Kernel, phase: Phase) -> list[Token]:
    """A loop nest. Its counters are the global ids, so the compiler can see that they never wrap."""
    put = phase.start.becomes
    tokens = [put("{")]
    for index, (axis, size) in enumerate(zip(AXES, kernel.size)):
        span = f"{size}u * accel_span" if axis == "x" else f"{size}u"
        tokens.append(put(f"const u32 accel_from_{axis} = accel_group_{axis} * {size}u,"))
        tokens.append(put(f"accel_to_{axis} = accel_min_u32(accel_from_{axis} + {span},"))
        tokens += [*(phase.bounds[index] if index < len(phase.bounds) else [put("~0u")]), put(");")]
    for axis in reversed(AXES):
        independent = "ACCEL_INDEPENDENT " if axis == "x" else ""
        at = f"accel_at_{axis}"
        tokens.append(put(f"{independent}for (u32 {at} = accel_from_{axis}; {at} < accel_to_{axis}; {at}++)"))
    ids = (f"accel_global_{a} = accel_at_{a}, accel_local_{a} = accel_at_{a} - accel_from_{a}" for a in AXES)
    tokens.append(put(f"{{ const u32 {', '.join(ids)}; {local_index(kernel)} do {{"))
    tokens += phase.body
    state = {variable.name.text for variable in kernel.declared("ACCEL_STATE")}
    for index, token in names_in(tokens):
        if token.text in state:
            row = f"accel_local_z * {kernel.size[1]} + accel_local_y"
            tokens[index] = token.becomes(f"{token.text}[{row}][accel_local_x]")
    return [*tokens, put("} while (0); } }")]


def local_index(kernel: Kernel) -> str:
    row = f"accel_local_z * {kernel.size[1]}u + accel_local_y"
    return f"const u32 accel_local_index = ({row}) * {kernel.size[0]}u + accel_local_x;"


def expand(kernel: Kernel, expand_phase: Callable[[Phase], list[Token]]) -> list[Token]:
    parts = (expand_phase(item) if isinstance(item, Phase) else [item] for item in kernel.code)
    return [token for part in parts for token in part]


def cpu_kernel(kernel: Kernel) -> list[Token]:
    name, put = f"accel_{kernel.name.text}", kernel.name.becomes
    members, variables = "", []
    for v in kernel.variables:
        own = v.name.text
        if v.kind == "ACCEL_BUFFER":
            members += f"_Alignas(8) uint64_t {own}; "
            text = f"const {v.type}_buffer {own} = (void *)(uintptr_t)accel_args.{own};"
        elif v.kind == "ACCEL_SCALAR":
            members += f"{v.type} {own}; "
            text = f"const {v.type} {own} = accel_args.{own};"
        elif v.kind == "ACCEL_CONSTANT":
            convert = "accel_f32_from_bits" if v.type == "f32" else f"({v.type})"
            nth = [c.name for c in kernel.declared(v.kind)].index(v.name)
            text = f"const {v.type} {own} = {convert}(accel_constants[{nth}]);"
        elif v.kind == "ACCEL_SHARED":
            text = f"_Alignas(64) {v.type} {own}{v.dimension};"
        else:
            shape = f"[{kernel.size[1] * kernel.size[2]}][{kernel.size[0]}]{v.dimension}"
            text = f"_Alignas(64) {v.type} {own}{shape}; __builtin_memset({own}, 0, sizeof({own}));"
        variables.append(v.name.becomes(text))

    # A kernel that cannot tell where one workgroup ends runs a row of them as a single loop.
    words = {t.text for t in kernel.group_code() + [t for p in kernel.phases() for t in p.body]}
    bounded = words & {"accel_group_x", "accel_local_x", "accel_local_index"}
    span = "1" if bounded or kernel.declared("ACCEL_SHARED", "ACCEL_STATE") else "count"
    return [
        put(f"struct {name}_args {{ {members}u32 accel_base[3]; }};"),
        put(f"ACCEL_GROUP_FUNCTION({name}) {{"),
        *variables,
        *expand(kernel, lambda phase: cpu_phase(kernel, phase)),
        put(f"}} ACCEL_DISPATCH({name}, {span})"),
    ]


def gpu_body(kernel: Kernel, group: str, local: str, barrier: str) -> list[Token]:
    """The ids, the state and the code. group and local are patterns for the target's own ids."""
    put = kernel.name.becomes
    tokens = []
    for axis, size in zip(AXES, kernel.size):
        tokens.append(put(f"const u32 accel_group_{axis} = {group.format(axis)};"))
        tokens.append(put(f"const u32 accel_local_{axis} = {local.format(axis)};"))
        tokens.append(put(f"const u32 accel_global_{axis} = accel_group_{axis} * {size}u + accel_local_{axis};"))
    tokens.append(put(local_index(kernel)))
    for v in kernel.declared("ACCEL_STATE"):
        zero = "{ 0, 0, 0, 0 }" if v.type.endswith("x4") else "0"
        value = f"{{ {', '.join([zero] * v.count)} }}" if v.count else zero
        tokens += [v.name.becomes(v.type), v.name, v.name.becomes(f"{v.dimension} = {value};")]

    def expand_phase(phase: Phase) -> list[Token]:
        here = phase.start.becomes
        guard = [here("{ if (true")]
        for axis, bound in zip(AXES, phase.bounds):
            guard += [here(f"&& accel_global_{axis} < u32("), *bound, here(")")]
        last = phase is kernel.code[-1] and (len(kernel.code) == 1 or ends_statement(kernel.code[-2]))
        shared = {v.name.text for v in kernel.declared("ACCEL_SHARED")}
        wait = barrier if not last and any(token.text in shared for token in phase.body) else ""
        return [*guard, here(") do {"), *phase.body, here(f"}} while (false); {wait} }}")]

    return tokens + expand(kernel, expand_phase) + [put("}")]


def ends_statement(item: Token | Phase) -> bool:
    return isinstance(item, Phase) or item.text in (";", "}")


def helpers(items: list[Token | Kernel], kernel: Kernel) -> list[Token]:
    before = items[: [item is kernel for item in items].index(True)]
    return [item for item in before if isinstance(item, Token)]


def unreserved(token: Token) -> str:
    own = token.text in RESERVED and not token.file.endswith('accel/kernel.h"')
    return f"{token.text}_" if own else token.text


def glsl_source(items: list[Token | Kernel], kernel: Kernel) -> str:
    put = kernel.name.becomes
    sizes = ", ".join(f"local_size_{axis} = {size}" for axis, size in zip(AXES, kernel.size))
    tokens = helpers(items, kernel) + [put(f"layout({sizes}) in;")]
    members, params = "", []
    for index, v in enumerate(kernel.params):
        is_buffer = v.kind == "ACCEL_BUFFER"
        members += f"{'uvec2' if is_buffer else v.type} p{index}; "
        own = f"{v.type}_buffer" if is_buffer else v.type
        params += [v.name.becomes(f"const {own}"), v.name, v.name.becomes(f"= {own}(accel_args.p{index});")]
    tokens.append(put(f"layout(push_constant) uniform accel_block {{ {members}uint x, y, z; }} accel_args;"))
    for index, v in enumerate(kernel.declared("ACCEL_CONSTANT")):
        # Every constant is given a value when the kernel is built.
        tokens.append(put(f"layout(constant_id = {index}) const {v.type} accel_c{index} = {v.type}(1);"))
        params += [v.name.becomes(f"const {v.type}"), v.name, v.name.becomes(f"= accel_c{index};")]
    for v in kernel.declared("ACCEL_SHARED"):
        tokens += [v.name.becomes(f"shared {v.type}"), v.name, v.name.becomes(f"{v.dimension};")]
    tokens += [put("void main() {"), *params]
    tokens += gpu_body(kernel, "gl_WorkGroupID.{0} + accel_args.{0}", "gl_LocalInvocationID.{0}", "barrier();")
    extensions = ("EXT_buffer_reference", "EXT_buffer_reference_uvec2", "GOOGLE_cpp_style_line_directive")
    return (
        "#version 450\n"
        + "".join(f"#extension GL_{name} : require\n" for name in extensions)
        + "".join(f"#define {ours} {theirs}\n" for ours, theirs in GLSL_TYPES.items())
        + render(tokens, unreserved)
    )


def cuda_source(items: list[Token | Kernel], kernel: Kernel) -> str:
    put = kernel.name.becomes
    tokens = helpers(items, kernel) + [put("struct accel_base_group { u32 x, y, z; };")]
    variables = []
    for index, v in enumerate(kernel.declared("ACCEL_CONSTANT")):
        # The label is the name that the library looks up; C++ may reserve it.
        label = f'__asm__("{v.name.text}")'
        tokens.append(put(f"__attribute__((constant)) {v.type} accel_c{index} {label};"))
        variables += [v.name.becomes(f"const {v.type}"), v.name, put(f"= accel_c{index};")]
    for v in kernel.declared("ACCEL_SHARED"):
        variables += [v.name.becomes(f"__attribute__((shared)) {v.type}"), v.name, put(f"{v.dimension};")]
    entry = f"__attribute__((global, launch_bounds({kernel.invocations}))) void {kernel.name.text}"
    tokens.append(put(f'extern "C" {entry}('))
    for v in kernel.params:
        suffix = "_buffer" if v.kind == "ACCEL_BUFFER" else ""
        tokens += [v.name.becomes(f"const {v.type}{suffix}"), v.name, v.name.becomes(",")]
    tokens += [put("accel_base_group accel_base) {"), *variables]
    register = "__nvvm_read_ptx_sreg"
    tokens += gpu_body(kernel, register + "_ctaid_{0}() + accel_base.{0}", register + "_tid_{0}()", "__syncthreads();")
    return render(tokens, unreserved)


# Running the compilers.


def run(command: list[str], remedy: str, source: str = "") -> str:
    try:
        done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8", errors="replace")
    except OSError as error:
        raise Failure(f"accel-kernelc: cannot run {command[0]}: {error.strerror}: {remedy}") from None
    if done.returncode:
        raise Failure(done.stderr.strip() or done.stdout.strip() or f"accel-kernelc: {command[0]} failed")
    return done.stdout


def forbid_contraction(words: list[int]) -> list[int]:
    """Decorates each float sum and product of a SPIR-V module with NoContraction."""
    op_decorate, no_contraction, first_type, last_type = 71, 42, 19, 39
    op_fadd, op_fsub, op_fmul, op_vector_times_scalar = 129, 131, 133, 142
    decorations, types_at, index = [], 0, 5
    while index < len(words):
        opcode = words[index] & 0xFFFF
        if first_type <= opcode <= last_type and not types_at:
            types_at = index
        if opcode in (op_fadd, op_fsub, op_fmul, op_vector_times_scalar):
            decorations += [3 << 16 | op_decorate, words[index + 2], no_contraction]
        index += words[index] >> 16
    return words[:types_at] + decorations + words[types_at:]


def compile_spirv(options: argparse.Namespace, source: str) -> list[int]:
    with tempfile.TemporaryDirectory() as directory:
        module = Path(directory, "kernel.spv")
        flags = ["--stdin", "-S", "comp", "-V", "--target-env", "vulkan1.2", "-o", str(module)]
        try:
            run([options.glslang, *flags], "install glslang, or pass --without vulkan", source)
        except Failure as failure:
            located = re.findall(r"^ERROR: (.+?:\d+): (?!'' : compilation)(.*)", str(failure), re.MULTILINE)
            lines = [f"{where}: error: {what.strip()} (as GLSL)" for where, what in located]
            raise Failure("\n".join(lines) or str(failure)) from None
        return forbid_contraction([word for word, in struct.iter_unpack("I", module.read_bytes())])


def compile_ptx(options: argparse.Namespace, source: str) -> str:
    # Hidden from any toolkit, clang emits the oldest PTX version that it can.
    flags = "-x cuda --cuda-device-only -nocudainc -nocudalib --cuda-path=/nonexistent -std=c++17"
    command = [options.clang, *f"{flags} -O3 -ffp-contract=off -w -S -o - -".split()]
    remedy = "install clang, or pass --without cuda"
    for architecture in CUDA_ARCHITECTURES[:-1]:
        try:
            return run([*command, f"--cuda-gpu-arch={architecture}"], remedy, source)
        except Failure as failure:
            if architecture not in str(failure):
                raise
    return run([*command, f"--cuda-gpu-arch={CUDA_ARCHITECTURES[-1]}"], remedy, source)


def read_source(options: argparse.Namespace, target: str) -> list[Token | Kernel]:
    beside = (Path(__file__).resolve().parent / directory for directory in HEADER_DIRS)
    includes = options.include + [str(d.resolve()) for d in beside if (d / "accel/kernel.h").exists()]
    command = [*shlex.split(options.cc), "-E", "-x", "c", "-undef", "-nostdinc"]
    command += [f"-DACCEL_TARGET_{target.upper()}", *(f"-D{macro}" for macro in options.define)]
    command += [f"-I{directory}" for directory in includes]
    if options.depfile and target == "cpu":
        command += ["-MD", "-MF", options.depfile, "-MQ", str(options.output)]
    items = parse(list(tokenize(run([*command, options.source], "name a C compiler with --cc"))))
    if not kernels(items):
        raise Failure(f"{options.source}: error: there is no ACCEL_KERNEL")
    if not any(isinstance(item, Token) and item.text == "u32_buffer" for item in items):
        raise kernels(items)[0].name.error("put #include <accel/kernel.h> first")
    return items


# Writing the output.

C_PRELUDE = r"""
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wmisleading-indentation"
#pragma GCC diagnostic ignored "-Woverlength-strings"
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#pragma clang diagnostic ignored "-Wparentheses-equality"
#pragma clang fp contract(off)
#define ACCEL_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
/* Partial redundancy elimination turns selects into branches, which the vectoriser gives up on. */
#pragma GCC optimize("O3", "fp-contract=off", "no-trapping-math", "no-tree-pre")
#define ACCEL_INDEPENDENT _Pragma("GCC ivdep")
#endif

#define ACCEL_GROUP_FUNCTION(name) \
	static inline __attribute__((always_inline)) void name##_group( \
		const struct name##_args accel_args, const u32 *accel_constants, \
		const u32 accel_group_x, const u32 accel_group_y, const u32 accel_group_z, \
		const u32 accel_span)
#define ACCEL_ENTRY(name) \
	static void name(const void *packed, const u32 *constants, const u32 group[3], u32 count)
#define ACCEL_VARIANT(name, variant, span) \
	ACCEL_ENTRY(name##_##variant) \
	{ \
		struct name##_args args; \
		const u32 *base = args.accel_base; \
		__builtin_memcpy(&args, packed, offsetof(struct name##_args, accel_base) + 12); \
		for (u32 i = 0; i < count; i += span) \
			name##_group(args, constants, base[0] + group[0] + i, base[1] + group[1], \
				     base[2] + group[2], span); \
	}

/* Not an ifunc, whose resolver would run before a sanitizer's runtime is ready. */
#ifdef __x86_64__
#define ACCEL_HAS __builtin_cpu_supports
#define ACCEL_DISPATCH(name, span) \
	__attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,fma"))) \
	ACCEL_VARIANT(name, avx512, span) \
	__attribute__((target("avx2,fma"))) ACCEL_VARIANT(name, avx2, span) \
	ACCEL_VARIANT(name, base, span) \
	ACCEL_ENTRY(name##_run) \
	{ \
		if (ACCEL_HAS("avx512vl") && ACCEL_HAS("avx512bw") && ACCEL_HAS("avx512dq")) \
			name##_avx512(packed, constants, group, count); \
		else if (ACCEL_HAS("avx2") && ACCEL_HAS("fma")) \
			name##_avx2(packed, constants, group, count); \
		else \
			name##_base(packed, constants, group, count); \
	}
#else
#define ACCEL_DISPATCH(name, span) ACCEL_VARIANT(name, run, span)
#endif
"""


def array(declarator: str, elements: list[str], per_line: int) -> str:
    lines = (", ".join(elements[i : i + per_line]) for i in range(0, len(elements), per_line))
    return f"static const {declarator}[] = {{\n\t" + ",\n\t".join(lines) + "\n};\n"


def spec(options: argparse.Namespace, sources: dict[str, list[Token | Kernel]], nth: int) -> str:
    kernel = kernels(sources["cpu"])[nth]
    name = f"accel_{kernel.name.text}"
    types = ("BUFFER" if v.kind == "ACCEL_BUFFER" else v.type.upper() for v in kernel.params)
    params = [f'{{ "{v.name.text}", ACCEL_TYPE_{own} }}' for v, own in zip(kernel.params, types)]
    text = array(f"accel_kernel_param {name}_params", [*params, '{ "base", ACCEL_TYPE_BASE_GROUP }'], 1)
    fields = {
        "size": "sizeof(accel_kernel_spec)",
        "name": f'"{kernel.name.text}"',
        "params": f"{name}_params",
        "num_params": len(params) + 1,
        "workgroup_size": "{{ {}, {}, {} }}".format(*kernel.size),
        "shared_memory_bytes": sum(v.bytes for v in kernel.declared("ACCEL_SHARED")),
        "cpu": f"{name}_run",
    }
    if constants := kernel.declared("ACCEL_CONSTANT"):
        values = [f'{{ "{v.name.text}", {{ ACCEL_TYPE_{v.type.upper()}, NULL, {v.bits:#x} }} }}' for v in constants]
        text += array(f"accel_kernel_constant {name}_constants", values, 1)
        fields.update(constants=f"{name}_constants", num_constants=len(constants))
    if items := sources.get("vulkan"):
        words = compile_spirv(options, glsl_source(items, kernels(items)[nth]))
        text += array(f"uint32_t {name}_spirv", [f"{word:#x}" for word in words], 8)
        fields.update(spirv=f"{name}_spirv", spirv_size=f"sizeof({name}_spirv)")
    if items := sources.get("cuda"):
        ptx = compile_ptx(options, cuda_source(items, kernels(items)[nth]))
        lines = (re.sub(r'(["\\])', r"\\\1", line) for line in ptx.splitlines())
        text += f"static const char {name}_ptx[] =" + "".join(f'\n\t"{line}\\n"' for line in lines) + ";\n"
        fields.update(cuda=f"{name}_ptx", cuda_size=f"sizeof({name}_ptx)")
    members = "".join(f"\t.{member} = {value},\n" for member, value in fields.items())
    return f"{text}const accel_kernel_spec {kernel.name.text}_spec = {{\n{members}}};\n"


def translate(options: argparse.Namespace) -> None:
    targets = [target for target in ("cpu", "vulkan", "cuda") if target not in options.without]
    sources = {target: read_source(options, target) for target in targets}
    found = kernels(sources["cpu"])
    for target, items in sources.items():
        if [kernel.signature for kernel in kernels(items)] != [kernel.signature for kernel in found]:
            raise Failure(f"{options.source}: error: the kernels' declarations differ for cpu and {target}")

    banner = "/* Written by accel-kernelc. Do not edit. */\n"
    externs = "".join(f"extern const accel_kernel_spec {kernel.name.text}_spec;\n" for kernel in found)
    parts = (cpu_kernel(item) if isinstance(item, Kernel) else [item] for item in sources["cpu"])
    code = render([token for part in parts for token in part])
    specs = "\n".join(spec(options, sources, nth) for nth in range(len(found)))
    options.output.with_suffix(".h").write_text(
        f"{banner}#pragma once\n\n#include <accel/accel.h>\n\n"
        f'#ifdef __cplusplus\nextern "C" {{\n#endif\n\n{externs}\n#ifdef __cplusplus\n}}\n#endif\n'
    )
    options.output.write_text(f"{banner}#include <accel/accel.h>\n\n{externs}{C_PRELUDE}{code}\n{specs}", "utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(prog="accel-kernelc", description=__doc__)
    add = parser.add_argument
    add("source", metavar="SOURCE", help="the kernel file")
    add("-o", dest="output", type=Path, required=True, metavar="FILE.c", help="also writes FILE.h")
    add("-I", dest="include", action="append", default=[], metavar="DIR", help="where to find includes")
    add("-D", dest="define", action="append", default=[], metavar="NAME[=VALUE]", help="defines a macro")
    add("--without", action="append", default=[], choices=("vulkan", "cuda"), help="leaves a target out")
    add("--depfile", metavar="FILE", help="writes the includes as a rule for Make or Ninja")
    add("--cc", default=os.environ.get("CC") or "cc", help="the preprocessor (default: $CC, or cc)")
    add("--glslang", default="glslangValidator", help="for Vulkan (default: %(default)s)")
    add("--clang", default="clang", help="for CUDA (default: %(default)s)")
    options = parser.parse_args()
    if options.output.suffix != ".c":
        parser.error(f"the output, {options.output}, must end in .c")
    if Path(options.source).resolve() in (options.output.with_suffix(s).resolve() for s in (".c", ".h")):
        parser.error(f"the output would overwrite {options.source}")
    try:
        translate(options)
    except Failure as failure:
        print(failure, file=sys.stderr)
        return 1
    except OSError as error:
        print(f"accel-kernelc: {error.filename}: {error.strerror}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
