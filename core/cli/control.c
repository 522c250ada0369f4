// SPDX-License-Identifier: BSD-2-Clause
/* The commands that send a request to a running daemon. */
#include "base/log.h"
#include "base/memory.h"
#include "cli/commands.h"
#include "config/config.h"
#include "daemon/control_protocol.h"
#include "options/address.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* The timeout is long because a reload waits for the BPF verifier. */
static const struct timeval timeout = { .tv_sec = 90 };

/*
 * Returns the control socket's path, or logs the error and returns NULL. Without -c, falls back to
 * SERVICE_SOCKET, so that an invalid default config does not make the service unreachable.
 */
static char *find_socket(const struct arguments *arguments)
{
	const struct config_source source = { arguments->config ?: DEFAULT_CONFIG };
	AUTO(error_list_free) struct error_list errors = { 0 };
	AUTO_CONFIG struct config *config = NULL;

	if (arguments->socket)
		return copy_string(arguments->socket);
	config = config_load_global_options(&source, &errors);
	if (config && config->control_socket)
		return copy_string(config->control_socket);
	if (!arguments->config)
		return copy_string(SERVICE_SOCKET);
	error_list_log(&errors);
	log_error(config ? "%s sets no control_socket; set one and send SIGHUP"
			 : "cannot read control_socket from %s; fix the file or pass --socket PATH",
		  source.name);
	return NULL;
}

static int send_request(const char *path, const char *request, struct probed_text *response)
{
	AUTO_CLOSE const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	union endpoint endpoint;
	const int error = endpoint_set_path(path, &endpoint);
	char buffer[4096];
	ssize_t length;

	if (error)
		return error;
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    connect(fd, &endpoint.any, endpoint_get_size(&endpoint)))
		return -errno;
	/* A busy daemon responds and closes without reading the request. */
	if (send(fd, request, strlen(request), MSG_NOSIGNAL) < 0 && errno != EPIPE)
		return -errno;
	while ((length = read(fd, buffer, sizeof(buffer))) > 0)
		probed_text_bytes(response, buffer, length);
	return length && errno != ECONNRESET ? -errno : response->length ? 0 : -ECONNRESET;
}

static const char *describe_error(int error)
{
	switch (-error) {
	case ENOENT:
	case ECONNREFUSED:
		return "no process is listening; is probed running, with that control_socket?";
	case EACCES:
		return "permission denied; only its own user and root may use it";
	case EPIPE:
	case ECONNRESET:
		return "connection closed; the daemon is stopping, or the caller is neither its user nor root";
	case EAGAIN:
		return "the request timed out";
	default:
		return strerror(-error);
	}
}

static void print_lines(char *lines, bool ok)
{
	AUTO_TEXT struct probed_text escaped = { 0 };

	for (const char *line; (line = strsep(&lines, "\n")) && lines;) {
		probed_text_truncate(&escaped, 0);
		probed_text_printable(&escaped, line);
		if (ok)
			puts(escaped.data);
		else
			log_error("%s", line);
	}
}

static int run_request(const struct arguments *arguments, const char *request)
{
	AUTO_FREE char *path = find_socket(arguments);
	AUTO_TEXT struct probed_text response = { 0 };
	int error;
	bool ok;

	if (!path)
		return EXIT_FAILURE;
	probed_text_string(&response, "");
	error = send_request(path, request, &response);
	ok = !error && !strncmp(response.data, RESPONSE_OK, strlen(RESPONSE_OK));
	if (!error && !ok && strncmp(response.data, RESPONSE_FAILED, strlen(RESPONSE_FAILED)) != 0)
		error = -EPROTO;
	if (error)
		log_error("cannot reach the daemon at %s: %s", path, describe_error(error));
	else
		print_lines(strchr(response.data, '\n') + 1, ok);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_request_reload(const struct arguments *arguments)
{
	return run_request(arguments, REQUEST_RELOAD "\n");
}

int command_show_status(const struct arguments *arguments)
{
	return run_request(arguments, REQUEST_STATUS "\n");
}
