// SPDX-License-Identifier: BSD-2-Clause
/* Reads the receive queue usage of a local UDP server through sock_diag(7). */
#include "sink_runtime/transport/backlog.h"

#include "base/memory.h"
#include "options/address.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <string.h>

static void copy_endpoint(const union endpoint *endpoint, __be32 host[4], __be16 *port)
{
	*port = endpoint->v4.sin_port;
	if (endpoint->any.sa_family == AF_INET)
		host[0] = endpoint->v4.sin_addr.s_addr;
	else
		memcpy(host, &endpoint->v6.sin6_addr, sizeof(endpoint->v6.sin6_addr));
}

/* The kernel looks up the socket that would receive a datagram from idiag_src to idiag_dst. */
static int describe_datagram(int fd, struct inet_diag_req_v2 *request)
{
	struct inet_diag_sockid *const id = &request->id;
	union endpoint local = { 0 }, remote = { 0 };

	if (getsockname(fd, &local.any, &(socklen_t){ sizeof(local) }) ||
	    getpeername(fd, &remote.any, &(socklen_t){ sizeof(remote) }))
		return -errno;
	request->sdiag_family = (uint8_t)remote.any.sa_family;
	copy_endpoint(&local, id->idiag_src, &id->idiag_sport);
	copy_endpoint(&remote, id->idiag_dst, &id->idiag_dport);

	const bool loopback = remote.any.sa_family == AF_INET &&
			      ntohl(id->idiag_dst[0]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;

	/* A datagram to a local address has that address as its source. */
	if (!loopback && memcmp(id->idiag_src, id->idiag_dst, sizeof(id->idiag_dst)) != 0)
		return -EREMOTE;
	return 0;
}

static int read_reply(int diag, struct backlog *backlog)
{
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg socket;
		char attributes[512];
	} reply;
	ssize_t remaining = recv(diag, &reply, sizeof(reply), MSG_DONTWAIT);

	remaining -= (ssize_t)offsetof(__typeof__(reply), attributes);
	if (remaining < 0 || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
		return -ENOENT;
	for (struct rtattr *attribute = (struct rtattr *)reply.attributes;
	     RTA_OK(attribute, remaining); attribute = RTA_NEXT(attribute, remaining)) {
		const uint32_t *const memory = RTA_DATA(attribute);

		if (attribute->rta_type != INET_DIAG_SKMEMINFO)
			continue;
		backlog->used = memory[SK_MEMINFO_RMEM_ALLOC];
		backlog->limit = memory[SK_MEMINFO_RCVBUF];
		return 0;
	}
	return -ENODATA;
}

int backlog_read(int fd, struct backlog *backlog)
{
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 request;
	} query = {
		.header.nlmsg_len = sizeof(query),
		.header.nlmsg_type = SOCK_DIAG_BY_FAMILY,
		.header.nlmsg_flags = NLM_F_REQUEST,
		.request.sdiag_protocol = IPPROTO_UDP,
		.request.idiag_ext = 1 << (INET_DIAG_SKMEMINFO - 1),
		.request.id.idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE },
	};
	const int error = describe_datagram(fd, &query.request);

	if (error)
		return error;

	AUTO_CLOSE const int diag =
		socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

	if (diag < 0 || send(diag, &query, sizeof(query), 0) < 0)
		return -errno;
	return read_reply(diag, backlog);
}
