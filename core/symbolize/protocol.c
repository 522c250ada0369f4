// SPDX-License-Identifier: BSD-2-Clause
#include "symbolize/protocol.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

union control_buffer {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

void append_name(struct probed_text *message, const char *name)
{
	probed_text_bytes(message, name, name ? strnlen(name, SYMBOL_NAME_MAX) : 0);
	probed_text_char(message, '\0');
}

const void *cursor_read_bytes(struct cursor *cursor, size_t size)
{
	const char *const bytes = cursor->next;

	if (size > cursor->remaining)
		return NULL;
	cursor->next += size;
	cursor->remaining -= size;
	return bytes;
}

bool cursor_copy_bytes(struct cursor *cursor, void *destination, size_t size)
{
	const void *const source = cursor_read_bytes(cursor, size);

	if (source)
		memcpy(destination, source, size);
	return source;
}

const char *cursor_read_string(struct cursor *cursor)
{
	return cursor->remaining
		       ? cursor_read_bytes(cursor, strnlen(cursor->next, cursor->remaining) + 1)
		       : NULL;
}

const char *cursor_read_name(struct cursor *cursor)
{
	const char *const name = cursor_read_string(cursor);

	return name && strlen(name) <= SYMBOL_NAME_MAX ? name : NULL;
}

/* Sends or receives all of `remaining`. The descriptor in `control` accompanies the first byte. */
static int transfer_buffer(int socket, bool sending, struct iovec remaining,
			   union control_buffer *control)
{
	while (remaining.iov_len) {
		struct msghdr part = {
			.msg_iov = &remaining,
			.msg_iovlen = 1,
			.msg_control = control,
			.msg_controllen = control ? sizeof(*control) : 0,
		};
		const ssize_t byte_count = sending ? sendmsg(socket, &part, MSG_NOSIGNAL)
						   : recvmsg(socket, &part, MSG_WAITALL);

		if (byte_count < 0 && errno == EINTR)
			continue;
		if (byte_count <= 0)
			return byte_count ? -errno : -EPIPE;
		remaining = (struct iovec){ (char *)remaining.iov_base + byte_count,
					    remaining.iov_len - byte_count };
		control = NULL;
	}
	return 0;
}

int message_send(int socket, const struct message *header, const void *body, int fd)
{
	union control_buffer control = { .bytes = { 0 } };

	control.header.cmsg_len = CMSG_LEN(sizeof(fd));
	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	return transfer_buffer(socket, true, (struct iovec){ (void *)header, sizeof(*header) },
			       fd >= 0 ? &control : NULL)
		       ?: transfer_buffer(socket, true,
					  (struct iovec){ (void *)body, header->size }, NULL);
}

int message_receive(int socket, struct message *header, struct probed_text *body, int *fd)
{
	union control_buffer control = { .bytes = { 0 } };
	const int error = transfer_buffer(socket, false, (struct iovec){ header, sizeof(*header) },
					  fd ? &control : NULL);

	if (error)
		return error;
	if (fd && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	if (header->size > MESSAGE_MAX)
		return -EMSGSIZE;
	probed_text_truncate(body, 0);
	return transfer_buffer(
		socket, false,
		(struct iovec){ probed_text_extend(body, header->size), header->size }, NULL);
}
