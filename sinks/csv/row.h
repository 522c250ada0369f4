/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef CSV_ROW_H
#define CSV_ROW_H

#include <probed/text.h>

#define CSV_COLUMNS \
	"time,probe,type,name,labels,unit,interval_ns,value,count,sum_ns,p50_ns,p90_ns,p99_ns,max_ns,buckets"
#define CSV_END_OF_ROW "\r\n"

/* Appends `record` to `text` as one row. `scratch` is a reusable temporary buffer. */
void csv_format_row(struct probed_text *text, const struct probed_record *record,
		    struct probed_text *scratch);

#endif
