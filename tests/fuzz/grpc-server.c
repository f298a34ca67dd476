// SPDX-License-Identifier: MIT
/* The input is what a client sends on a socket pair after HTTP/2's opening, before it hangs up. */
#include "fuzz.h"
#include "grpc.h"
#include "kubelet.pb-c.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

/* The preface, and an empty SETTINGS frame. */
static const char opening[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0";

static void echo(struct grpc_call *call, const void *request, void *user)
{
	grpc_reply(call, request);
}

static void watch(struct grpc_call *call, const void *request, void *user)
{
	grpc_subscribe(call, request);
}

static void refuse(struct grpc_call *call, const void *request, void *user)
{
	const Kube__CdiName *message = request;

	grpc_fail(call, GRPC_FAILED_PRECONDITION, message->name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct grpc_method methods[] = {
		{ "/e", &kube__ids_list__descriptor, echo },
		{ "/w", &kube__empty__descriptor, watch },
		{ "/r", &kube__cdi_name__descriptor, refuse },
		{ 0 },
	};
	struct event_base *base = must(event_base_new());
	struct grpc_server *server = grpc_server_new(base, methods, NULL);
	Kube__Empty news = KUBE__EMPTY__INIT;
	int pair[2];

	signal(SIGPIPE, SIG_IGN);
	require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair));
	require(write(pair[0], opening, sizeof(opening) - 1) > 0 &&
		write(pair[0], data, size) >= 0);
	grpc_server_adopt(server, pair[1]);
	event_base_loop(base, EVLOOP_NONBLOCK);
	grpc_broadcast(server, &news.base);
	event_base_loop(base, EVLOOP_NONBLOCK);
	close(pair[0]);
	/* It returns only when the server has let go of the connection. */
	require(event_base_dispatch(base) == 1);
	grpc_server_free(server);
	event_base_free(base);
	return 0;
}
