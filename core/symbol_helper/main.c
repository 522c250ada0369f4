// SPDX-License-Identifier: BSD-2-Clause
/* probed-symbols: parses other users' binaries and stacks for the daemon, without privileges. */
#include "base/memory.h"
#include "symbol_helper/files.h"
#include "symbol_helper/sandbox.h"
#include "symbol_helper/unwind.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>

struct request {
	struct message header;
	struct cursor body;
	int fd;
};

static int open_binary(const struct request *request, struct probed_text *reply)
{
	struct image *const image = image_open(request->fd);
	struct debug_file_info debug_info;

	if (!image)
		return -ENOEXEC;
	files_add(request->header.file, image, NULL);
	image_get_debug_file_info(image, &debug_info);
	probed_text_bytes(reply, &debug_info, sizeof(debug_info));
	return 0;
}

static int resolve_names(struct request *request, struct probed_text *reply)
{
	struct perf_map *const perf_map = files_get_perf_map(request->header.file);
	struct image *const image = files_get_image(request->header.file);
	uint64_t location;

	if (!image && !perf_map)
		return -EBADF;
	while (cursor_copy_bytes(&request->body, &location, sizeof(location)))
		append_name(reply, image ? image_get_site(image, location, false)->name
					 : perf_map_find_name(perf_map, location));
	return 0;
}

static int find_function(struct image *image, const char *name, struct probed_text *reply)
{
	uint64_t offset = 0;
	const int error = image_find_function(image, name, &offset);

	probed_text_bytes(reply, &offset, sizeof(offset));
	return error;
}

static int unwind_stacks(struct cursor *stacks, struct probed_text *reply)
{
	int error = 0;

	while (stacks->remaining && !error)
		error = unwind_stack(stacks, reply);
	return error;
}

static int handle_request(struct request *request, struct probed_text *reply)
{
	struct image *const image = files_get_image(request->header.file);

	*files_current_number = request->header.file;
	switch (request->header.code) {
	case REQUEST_OPEN_BINARY:
		return open_binary(request, reply);
	case REQUEST_OPEN_DEBUG:
		return image ? image_add_debug_file(image, request->fd) : -EBADF;
	case REQUEST_OPEN_PERF_MAP:
		files_add(request->header.file, NULL, perf_map_open(TAKE(request->fd, -1)));
		return 0;
	case REQUEST_CLOSE:
		files_remove(request->header.file);
		return 0;
	case REQUEST_GET_NAMES:
		return resolve_names(request, reply);
	case REQUEST_FIND_FUNCTION:
		return image ? find_function(image, request->body.next, reply) : -EBADF;
	case REQUEST_UNWIND:
		return unwind_stacks(&request->body, reply);
	default:
		return -EBADMSG;
	}
}

/* The daemon kills a hung helper, but may lack permission to signal the helper's user. */
static void set_alarm(time_t seconds)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_sec = seconds }, NULL);
}

static int serve_request(struct probed_text *body, struct probed_text *reply)
{
	struct request request = { .fd = -1 };
	struct message result = { 0 };
	const int error = message_receive(HELPER_SOCKET, &request.header, body, &request.fd);

	if (error)
		return error;
	request.body = (struct cursor){ body->data, body->length };
	probed_text_truncate(reply, 0);
	set_alarm(HELPER_TIMEOUT_SECONDS);
	result.code = handle_request(&request, reply);
	result.size = reply->length;
	close_pointee(&request.fd);
	files_end_request();
	set_alarm(0);
	return message_send(HELPER_SOCKET, &result, reply->data, -1);
}

int main(void)
{
	void *const current_number = mmap(NULL, sizeof(*files_current_number), PROT_WRITE,
					  MAP_SHARED, HELPER_CURRENT_FILE_FD, 0);
	struct probed_text body = { 0 }, reply = { 0 };
	struct message startup_reply = { 0 };

	if (current_number == MAP_FAILED) {
		fputs("probed-symbols is an internal helper; only probed can start it\n", stderr);
		return EXIT_FAILURE;
	}
	close(HELPER_CURRENT_FILE_FD);
	files_current_number = current_number;
	/*
	 * A service manager signals the helper too, but the daemon's final report still needs
	 * symbols.
	 */
	signal(SIGTERM, SIG_IGN);
	signal(SIGHUP, SIG_IGN);

	startup_reply.code = sandbox_enter();
	if (message_send(HELPER_SOCKET, &startup_reply, NULL, -1) != 0 || startup_reply.code)
		_exit(EXIT_FAILURE);
	files_add(FILE_VDSO, image_open_vdso(), NULL);
	while (serve_request(&body, &reply) == 0)
		;
	_exit(EXIT_SUCCESS);
}
