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
		exe_wrapper = ['qemu-aarch64', '-L', '/usr/aarch64-linux-gnu', '-E',
		    'LD_LIBRARY_PATH=$libdir:${libdir/\/usr\/lib\//\/lib\/}']

		[properties]
		sys_root = '$sysroot'
		pkg_config_libdir = '$libdir/pkgconfig'

		[built-in options]
		c_args = ['-isystem$sysroot/usr/include', '-isystem$sysroot/usr/include/aarch64-linux-gnu']
		c_link_args = ['-Wl,-rpath-link,$libdir:${libdir/\/usr\/lib\//\/lib\/}']

		[host_machine]
		system = 'linux'
		cpu_family = 'aarch64'
		cpu = 'aarch64'
		endian = 'little'
	END
	meson setup "$work/build" "$root" --cross-file "$work/arm64.ini" -Dwerror=true \
		-Dtests=enabled -D{tools,examples,module}=disabled
	ninja -C "$work/build" libaccel/install/libaccel.a
	meson test -C "$work/build" --suite cpu --print-errorlogs | tee "$work/results"
	grep -E '^Ok: +[1-9]' "$work/results"
}

check "the CPU conformance suite passes on arm64" cross_build
finish
