// SPDX-License-Identifier: BSD-2-Clause
/*
 * This sink opens its own socket, because syslog(3) blocks under a process-wide lock and reports no
 * errors.
 */
#include "message.h"

#include <probed/rate_limit.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <syslog.h>
#include <unistd.h>

/* The burst size, in seconds of `rate`. All summaries of an interval arrive together. */
#define BURST_SECONDS 10

/*
 * The defaults for a network server and for the local log. rsyslog's imjournal accepts 20,000
 * messages in 600 s from the whole host; events and summaries together use at most half of that.
 */
#define DEFAULT_NETWORK_RATE 200
#define DEFAULT_LOCAL_RATE 5
#define DEFAULT_BURST_COUNT 2000

struct syslog {
	const char *address;
	unsigned int facility;
	uint64_t rate, burst_count;

	struct utsname system;
	struct syslog_format format;
	struct probed_peer *peer;
	/* Separate buckets, as in journald, keep a flood of events from suppressing summaries. */
	__u64 event_bucket, summary_bucket;
	uint64_t suppressed; /* records dropped since the last notice */
};

/* Ordered by facility code. The codes start at 1 and have a gap before local0. */
static const char *const facility_names[] = {
	"user",	  "mail",   "daemon",	"auth",	  "syslog", "lpr",    "news",
	"uucp",	  "cron",   "authpriv", "ftp",	  "local0", "local1", "local2",
	"local3", "local4", "local5",	"local6", "local7", NULL,
};

static unsigned int get_facility_code(unsigned int choice)
{
	return choice < LOG_FAC(LOG_FTP) ? choice + 1
					 : choice - LOG_FAC(LOG_FTP) + LOG_FAC(LOG_LOCAL0);
}

static size_t count_tokens(const struct syslog *sink, const __u64 *bucket)
{
	const uint64_t used_count =
		howmany(probed_bucket_get_debt(bucket, probed_now()) * sink->rate, PROBED_SECOND);

	return sink->rate ? sink->burst_count - MIN(used_count, sink->burst_count) : SIZE_MAX;
}

/* Sends the count of suppressed records, so that the log itself shows the gaps. */
static void report_suppressed(struct syslog *sink, const struct probed_batch *interval)
{
	static const struct probed_series series = {
		.type = PROBED_EVENT,
		.probe = "probed",
		.name = "suppressed",
		.unit = "",
	};
	const struct probed_record notice = {
		.series = &series,
		.time_ns = interval->time_ns,
		.value = sink->suppressed,
	};
	const struct probed_record *const records[] = { &notice };

	if (probed_peer_write(sink->peer,
			      &(struct probed_batch){ .count = 1, .records = records }) > 0)
		sink->suppressed = 0;
}

static ssize_t syslog_write(struct probed_instance *self, const struct probed_batch *batch)
{
	struct syslog *const sink = probed_state(self);
	__u64 *const bucket = batch->interval_ns ? &sink->summary_bucket : &sink->event_bucket;
	const size_t token_count = count_tokens(sink, bucket);
	struct probed_batch allowed = *batch;

	allowed.count = MIN(batch->count, token_count);

	const ssize_t done = probed_peer_write(sink->peer, &allowed);

	if (sink->rate && done > 0)
		probed_bucket_consume(bucket, probed_now(), done * PROBED_SECOND / sink->rate);
	if (done < (ssize_t)allowed.count)
		return done;

	probed_drop(self, batch->count - allowed.count);
	sink->suppressed += batch->count - allowed.count;
	if (sink->suppressed && batch->interval_ns)
		report_suppressed(sink, batch);
	return (ssize_t)batch->count;
}

static void encode_record(struct probed_instance *self, const struct probed_record *record,
			  struct probed_text *text)
{
	struct syslog *const sink = probed_state(self);

	syslog_format_record(&sink->format, record, text);
}

static int syslog_open(struct probed_instance *self)
{
	struct syslog *const sink = probed_state(self);
	const struct probed_peer_spec server = {
		.address = sink->address,
		.transport = PROBED_UDP,
		.encode = encode_record,
	};
	const int error = probed_peer_open(self, &server, &sink->peer);

	if (error)
		return error;
	sink->burst_count = BURST_SECONDS * sink->rate;
	if (!probed_has_option(self, "rate")) {
		sink->rate = probed_peer_transport(sink->peer) == PROBED_LOCAL
				     ? DEFAULT_LOCAL_RATE
				     : DEFAULT_NETWORK_RATE;
		sink->burst_count = DEFAULT_BURST_COUNT;
	}
	uname(&sink->system);
	sink->format = (struct syslog_format){
		.transport = probed_peer_transport(sink->peer),
		.facility = get_facility_code(sink->facility),
		.host = sink->system.nodename,
		.pid = getpid(),
	};
	return 0;
}

static void syslog_close(struct probed_instance *self)
{
	struct syslog *const sink = probed_state(self);

	probed_peer_close(sink->peer);
	probed_text_free(&sink->format.message);
}

static const struct probed_option options[] = {
	{
		.name = "address",
		.help = "The server; a bare host:port is UDP.",
		.type = PROBED_OPTION_ADDRESS,
		.fallback = "/dev/log",
		.field = PROBED_FIELD(struct syslog, address),
	},
	{
		.name = "facility",
		.help = "The facility of every message.",
		.type = PROBED_OPTION_CHOICE,
		.choices = facility_names,
		.fallback = "daemon",
		.field = PROBED_FIELD(struct syslog, facility),
	},
	{
		.name = "rate",
		.help = "The most events a second, and the most summaries; 0 for no limit. The default is 5 for a local socket, and 200 otherwise.",
		.type = PROBED_OPTION_NUMBER,
		.max = 1000000,
		.field = PROBED_FIELD(struct syslog, rate),
	},
	{ 0 },
};

PROBED_SINK("syslog", .summary = "Logs events and summaries to a syslog server or journald",
	    .types = PROBED_METRIC_TYPES | 1 << PROBED_EVENT, .state_size = sizeof(struct syslog),
	    .options = options, .open = syslog_open, .write = syslog_write, .close = syslog_close);
