// SPDX-License-Identifier: MIT
#include "no_syscalls.h"
#include "support.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct trial {
	void *(*setup)(void);
	bool (*body)(void *data);
};

static volatile int *first_call;

static void note_call(int signal, siginfo_t *info, void *context)
{
	*first_call = info->si_syscall;
	_exit(0);
}

static bool forbid_system_calls(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
	};
	struct sock_fprog program = { .len = sizeof(filter) / sizeof(*filter), .filter = filter };
	struct sigaction action = { .sa_sigaction = note_call, .sa_flags = SA_SIGINFO };

	return !sigaction(SIGSYS, &action, NULL) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static int run_trial(void *data)
{
	const struct trial *trial = data;
	void *state = trial->setup();

	if (!state || !trial->body(state)) {
		fprintf(stderr, "# the warm-up failed: %s\n", accel_last_error());
		return 1;
	}
	if (!forbid_system_calls())
		return 2;
	return trial->body(state) ? 0 : 3;
}

int first_system_call(void *(*setup)(void), bool (*body)(void *data))
{
	struct trial trial = { setup, body };
	int call;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	skip_because("a sanitizer's runtime makes system calls");
#endif
	first_call = mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
			  0);
	assert_true(first_call != MAP_FAILED);
	*first_call = -1;
	assert_int_equal(test_join(test_fork(run_trial, &trial)), 0);
	call = *first_call;
	munmap((void *)first_call, sizeof(int));
	return call;
}

void assert_no_system_calls(void *(*setup)(void), bool (*body)(void *data))
{
	assert_int_equal(first_system_call(setup, body), -1);
}
