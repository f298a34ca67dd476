#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# installed.sh BUILD_DIR PREFIX LIBDIR: an outside project builds against the installed library.
# shellcheck disable=SC2317 # check calls the functions
set -euo pipefail
# shellcheck source=tests/outside/common.sh
. "$(dirname "$0")/common.sh"

build=$1
prefix=$work/stage$2
libdir=$prefix/$3
without=()
command -v clang >/dev/null || without+=(--without cuda)

install_once() {
	meson install -C "$build" --destdir "$work/stage"
	# Only a system-wide installation has files elsewhere, in /etc.
	[ "$prefix" = "$work/stage/usr" ] || [ -z "$(find "$work/stage" ! -type d ! -path "$prefix/*")" ]
	sed -i "s|^prefix=.*|prefix=$prefix|" "$libdir/pkgconfig/libaccel.pc"
}

exports_only_the_api() {
	objdump -p "$libdir/libaccel.so" | grep 'SONAME *libaccel\.so\.0$'
	nm -D --defined-only "$libdir/libaccel.so" | awk '$2 != "A" { print $3 }' >"$work/shared"
	awk '!/^accel_[a-z0-9_]+@@LIBACCEL_[0-9.]+$/ { print; bad = 1 } END { exit bad }' "$work/shared"
	diff <(sed 's/@.*//' "$work/shared" | sort) \
		<(nm -g --defined-only "$libdir/libaccel.a" | awk 'NF == 3 { print $3 }' | sort)
}

needs_no_vendor_library() {
	objdump -p "$libdir/libaccel.so" |
		awk '/NEEDED/ && /cuda|vulkan/ { print; bad = 1 } END { exit bad }'
}

with_pkg_config() {
	need make c++
	enter_project
	PKG_CONFIG_PATH=$libdir/pkgconfig make KERNELC_FLAGS="${without[*]}"
	LD_LIBRARY_PATH=$libdir gives_the_sum ./c-shared ./cxx-shared
	gives_the_sum ./c-static
}

with_cmake() {
	need cmake c++
	enter_project
	cmake -B build -DCMAKE_PREFIX_PATH="$prefix" -DKERNELC_FLAGS="$(IFS=';' && echo "${without[*]}")"
	cmake --build build
	gives_the_sum build/c-static build/cxx-shared
}

check "it installs, within its prefix" install_once
check "both libraries export only the API, the shared one with versions" exports_only_the_api
check "it needs no vendor library" needs_no_vendor_library
check "C11 and C++17 build with pkg-config" with_pkg_config
check "C11 and C++17 build with CMake" with_cmake
finish
