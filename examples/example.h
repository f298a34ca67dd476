/* SPDX-License-Identifier: MIT */
/* What the examples share, so that each shows only its own point. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <accel/accel.h>

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

static inline void check(accel_status status)
{
	if (status)
		errx(EXIT_FAILURE, "%s", accel_last_error());
}

/* Opens a device such as "cpu" or "gpu:0"; the CPU if id is NULL. */
static inline accel_device *open_device(const char *id)
{
	accel_device_id parsed;
	accel_device *device;

	check(accel_device_id_parse(id ? id : "cpu", &parsed));
	check(accel_device_open(parsed, &device));
	return device;
}

static inline accel_memory_stats memory_stats(accel_device *device)
{
	accel_memory_stats stats;

	check(accel_device_memory_stats(device, &stats, sizeof(stats)));
	return stats;
}

static inline void print_size(const char *label, uint64_t bytes)
{
	char text[32];

	accel_size_format(bytes, text, sizeof(text));
	printf("%s: %s (%llu bytes)\n", label, text, (unsigned long long)bytes);
}

/* A Unix socket carries an fd beside one byte of data. */
struct fd_message {
	struct msghdr header;
	struct iovec data;
	char byte;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static inline struct cmsghdr *fd_message_init(struct fd_message *message)
{
	*message = (struct fd_message){
		.header = { .msg_iov = &message->data,
			    .msg_iovlen = 1,
			    .msg_control = message->control,
			    .msg_controllen = sizeof(message->control) },
		.data = { &message->byte, 1 },
	};
	return CMSG_FIRSTHDR(&message->header);
}

/* Closes fd. If the peer has gone, the next receive_fd() or fence wait says so. */
static inline void send_fd(int socket, int fd)
{
	struct fd_message message;
	struct cmsghdr *rights = fd_message_init(&message);

	*rights = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(fd)),
				    .cmsg_level = SOL_SOCKET,
				    .cmsg_type = SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
	if (sendmsg(socket, &message.header, MSG_NOSIGNAL) < 0 && errno != EPIPE)
		err(EXIT_FAILURE, "cannot send an fd");
	close(fd);
}

static inline int receive_fd(int socket)
{
	struct fd_message message;
	struct cmsghdr *rights = fd_message_init(&message);
	int fd;

	if (recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC) <= 0 ||
	    rights->cmsg_type != SCM_RIGHTS)
		errx(EXIT_FAILURE, "the other process did not start");
	memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
	return fd;
}

/* Makes a fence, which the process at the other end gets from receive_fence(). */
static inline accel_fence *send_new_fence(int socket, accel_device *device)
{
	accel_fence *fence;
	int fd;

	check(accel_fence_create(device, &fence));
	check(accel_fence_export(fence, &fd));
	send_fd(socket, fd);
	return fence;
}

static inline accel_fence *receive_fence(int socket)
{
	int fd = receive_fd(socket);
	accel_fence *fence;

	check(accel_fence_import(fd, &fence));
	close(fd);
	return fence;
}

static inline accel_region *send_new_region(int socket, accel_device *device, size_t bytes)
{
	accel_region *region;
	int fd;

	check(accel_region_create(device, bytes, 0, &region));
	check(accel_region_export(region, &fd));
	send_fd(socket, fd);
	return region;
}

static inline accel_region *receive_region(int socket)
{
	int fd = receive_fd(socket);
	accel_region *region;

	check(accel_region_import(fd, &region));
	close(fd);
	return region;
}

/* Like fork(), and gives each process its end of a socket between them. */
static inline pid_t fork_connected(int *socket)
{
	int ends[2];
	pid_t child;

	fflush(NULL);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		err(EXIT_FAILURE, "cannot make a socket");
	child = fork();
	if (child < 0)
		err(EXIT_FAILURE, "cannot start a process");
	*socket = ends[child == 0];
	close(ends[child != 0]);
	return child;
}

#endif
