/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BASE_SORTED_H
#define BASE_SORTED_H

#include <stddef.h>

/* Binary search: counts the elements with `member` <= `limit`. `array` is sorted by `member`. */
#define COUNT_UP_TO(array, count, member, limit)                          \
	({                                                                \
		size_t low_ = 0;                                          \
		for (size_t high_ = (count); low_ < high_;) {             \
			const size_t middle_ = low_ + (high_ - low_) / 2; \
			if ((array)[middle_].member <= (limit))           \
				low_ = middle_ + 1;                       \
			else                                              \
				high_ = middle_;                          \
		}                                                         \
		low_;                                                     \
	})

#endif
