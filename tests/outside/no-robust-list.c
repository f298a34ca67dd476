// SPDX-License-Identifier: MIT
/*
 * Preloaded under qemu-user, which has no robust futexes, so that fences can be exported there. An
 * owner's death then goes unseen.
 */
#include <dlfcn.h>
#include <sys/syscall.h>

long syscall(long number, long a, long b, long c, long d, long e, long f)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");

	return number == SYS_set_robust_list ? 0 : real(number, a, b, c, d, e, f);
}
