#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# The builds that start from nothing. They take the last commit, not the working tree.
# shellcheck disable=SC2317 # check calls the functions
set -euo pipefail
# shellcheck source=tests/outside/common.sh
. "$(dirname "$0")/../outside/common.sh"

enter_clone() {
	need git
	git -C "$root" rev-parse --git-dir >/dev/null || { echo "this is no git checkout"; exit 77; }
	git clone --quiet "$root" "$work/clone$tap_count"
	cd "$work/clone$tap_count"
}

as_subproject() {
	local url

	enter_clone
	url=file://$PWD
	enter_project
	mkdir subprojects
	printf '[wrap-git]\nurl = %s\nrevision = HEAD\n' "$url" >subprojects/libaccel.wrap
	meson setup build --force-fallback-for=libaccel
	ninja -C build
	gives_the_sum build/c-shared build/cxx-shared
}

from_archive() {
	enter_clone
	meson setup build -Dtests=disabled
	meson dist -C build --no-tests --formats gztar
	mkdir "$work/archive"
	tar -xf build/meson-dist/libaccel-*.tar.gz -C "$work/archive" --strip-components=1
	"$work/archive/scripts/run" | tee "$work/run.log"
	grep 'The pipeline on cpu' "$work/run.log"
}

# without API MESON_OPTION...: it installs, the CPU works, and the API says that it was left out.
without() {
	local api=$1 prefix=$work/prefix$tap_count devices=(cpu)

	shift
	meson setup "$work/build$tap_count" "$root" --prefix "$prefix" --libdir lib -Dwerror=true \
		-Dbuildtype=plain -Dtests=disabled -Dexamples=disabled -Dtools=enabled "$@"
	meson install -C "$work/build$tap_count"
	"$prefix/bin/accelctl" list
	enter_project
	PKG_CONFIG_PATH=$prefix/lib/pkgconfig make c-static
	gives_the_sum ./c-static
	if ./c-static "$api" 2>refusal; then
		return 1
	fi
	grep -i 'backend' refusal
}

check "C11 and C++17 build with it as a Meson subproject" as_subproject
check "the source archive runs the pipeline" from_archive
check "it builds without Vulkan" without vulkan -Dvulkan=disabled
check "it builds without CUDA" without cuda -Dcuda=disabled

# A cuda.h on the include path cannot be hidden, but one that does not compile counts as absent.
mkdir -p "$work/none/include"
echo '#error absent' >"$work/none/include/cuda.h"
check "it installs with no kernel headers and no cuda.h" without cuda \
	-Dkernel_dir="$work/none" -Dtoolkit="$work/none"
finish
