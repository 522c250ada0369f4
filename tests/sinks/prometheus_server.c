// SPDX-License-Identifier: BSD-2-Clause
#include "prometheus_server.h"

#include <math.h>

int start_prometheus(const char *feature, const char *targets)
{
	const int port = find_free_port();
	const char *const config = get_temp_path(format_text("%d.yml", port));

	write_file(config,
		   "global: { scrape_interval: 1s, evaluation_interval: 1s }\n"
		   "rule_files: [ '%s' ]\nscrape_configs:\n"
		   "- { job_name: probed, static_configs: [ { targets: [ %s ] } ] }\n",
		   get_source_path("etc/prometheus-alerts.yml"), targets);
	start_command("prometheus", "--config.file", config,
		      format_text("--enable-feature=%s", feature), "--storage.tsdb.path",
		      get_temp_path(format_text("%d.data", port)), "--web.listen-address",
		      format_text("127.0.0.1:%d", port));
	return port;
}

const char *query_prometheus(int server, const char *expression)
{
	const char *request = "GET /api/v1/query?query=";

	wait_until(is_port_open(server));
	for (const char *c = expression; *c; c++)
		request = format_text("%s%%%02x", request, (unsigned char)*c);
	return strstr(send_http_request(server, format_text("%s HTTP/1.0\r\n\r\n", request)),
		      "\r\n\r\n") +
	       4;
}

double query_value(int server, const char *expression)
{
	json_t *const answer = json_loads(query_prometheus(server, expression), 0, NULL);
	const char *text;
	double time, value = NAN;

	if (!json_unpack(answer, "{s:{s:[{s:[Fs]}!]}}", "data", "result", "value", &time, &text))
		value = strtod(text, NULL);
	json_decref(answer);
	return value;
}
