// SPDX-License-Identifier: BSD-2-Clause
/* A symbol helper that never replies. */
#include <unistd.h>

int main(void)
{
	sleep(10);
	return 0;
}
