#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# Cross-builds for arm64, and runs the CPU conformance suite under qemu-user.
# shellcheck disable=SC2317 # check calls the functions
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=tests/support/tap.sh
. "$root/tests/support/tap.sh"

sysroot=${XDG_CACHE_HOME:-$HOME/.cache}/libaccel/arm64-libraries
libdir=$sysroot/usr/lib/aarch64-linux-gnu
libraries=$libdir:$sysroot/lib/aarch64-linux-gnu
build=$work/build

# What the emulator cannot run, and why.
forks='qemu-user aborts when the child of a threaded process starts a thread'
seccomp='qemu-user has no seccomp'
declare -A beyond_qemu=(
	[a_child_starts_afresh]=$forks
	[a_forked_child_imports_afresh]=$forks
	[signalling_and_polling_make_no_system_call]=$seccomp
	[warm_calls_make_no_system_call]=$seccomp
)

# Through an apt state of its own, which leaves the machine's list of architectures alone.
fetch_libraries() {
	local package apt=(-qq -o "Dir::State::Lists=$work/apt/lists" -o "Dir::Cache=$work/apt"
		-o Dir::State::Status=/dev/null -o APT::Architecture=arm64 -o APT::Architectures=arm64
		-o "APT::Sandbox::User=$(id -un)")

	need apt-get
	mkdir -p "$work/apt/lists/partial" "${sysroot%/*}"
	cd "$work/apt"
	apt-get "${apt[@]}" update || { echo "the package sources offer no arm64"; exit 77; }
	apt-get "${apt[@]}" download libcmocka{0,-dev} libhwloc{15,-dev} libudev1 libcap2
	for package in *.deb; do
		dpkg-deb -x "$package" root
	done
	mv root "$sysroot"
}

cross_build() {
	need aarch64-linux-gnu-gcc qemu-aarch64
	[ -d "$sysroot" ] || fetch_libraries
	cat >"$work/arm64.ini" <<-END
		[binaries]
		c = 'aarch64-linux-gnu-gcc'
		ar = 'aarch64-linux-gnu-ar'
		objcopy = 'aarch64-linux-gnu-objcopy'
		strip = 'aarch64-linux-gnu-strip'
		pkgconfig = 'pkg-config'
		exe_wrapper = 'qemu-aarch64'

		[properties]
		sys_root = '$sysroot'
		pkg_config_libdir = '$libdir/pkgconfig'

		[built-in options]
		c_args = ['-isystem$sysroot/usr/include', '-isystem$sysroot/usr/include/aarch64-linux-gnu']
		c_link_args = ['-Wl,-rpath-link,$libraries']

		[host_machine]
		system = 'linux'
		cpu_family = 'aarch64'
		cpu = 'aarch64'
		endian = 'little'
	END
	QEMU_LD_PREFIX=/usr/aarch64-linux-gnu meson setup "$build" "$root" -Dwerror=true \
		--cross-file "$work/arm64.ini" -Dtests=enabled -D{tools,examples,module}=disabled
	ninja -C "$build" libaccel/install/libaccel.a "${programs[@]}"
	aarch64-linux-gnu-gcc -D_GNU_SOURCE -shared -fPIC -o "$build/preload.so" \
		"$root/tests/outside/no-robust-list.c"
}

emulate() { # PROGRAM TEST
	[ -z "${beyond_qemu[$2]:-}" ] || { echo "${beyond_qemu[$2]}"; exit 77; }
	ACCEL_TEST_DEVICE=cpu ACCEL_TEST_FILTER=$2 timeout 600 qemu-aarch64 -L /usr/aarch64-linux-gnu \
		-E "LD_LIBRARY_PATH=$libraries" -E "LD_PRELOAD=$build/preload.so" "$build/$1" |
		tee "$work/result"
	! grep '^ok 1 .*# SKIP' "$work/result" || { sed -n 's/^# skipped: //p' "$work/result"; exit 77; }
	grep '^ok 1 ' "$work/result"
}

mapfile -t programs < <(cd "$root" && printf '%s\n' tests/conformance/test_*.c | sed 's/\.c$//')
check "it cross-builds for arm64" cross_build
[ -e "$build/preload.so" ] || finish

for program in "${programs[@]}"; do
	while read -r name; do
		check "arm64: ${program##*/}: $name" emulate "$program" "$name" </dev/null
	done < <(sed -nE 's/^\s*\w*test\w*\((\w+)[,)].*,$/\1/p' <(sed -n '/CMUnitTest/,$p' "$root/$program.c"))
done
finish
