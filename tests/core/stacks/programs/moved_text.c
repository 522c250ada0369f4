// SPDX-License-Identifier: BSD-2-Clause
/*
 * Remaps one text page as an anonymous copy, as huge-page loaders do, and runs code in that page.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define PAGE_SIZE 65536

/* The section is padded to a whole page, so that main() is not in the remapped page. */
__attribute__((noinline, aligned(PAGE_SIZE), section("moved"))) static void
compute_in_moved_text(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

__asm__(".pushsection moved, 1, \"ax\"\n.balign 65536\n.byte 0\n.popsection");

int main(int argc, char **argv)
{
	static char copy[PAGE_SIZE];
	void *const text = (void *)compute_in_moved_text;

	memcpy(copy, text, PAGE_SIZE);
	if (mmap(text, PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		 -1, 0) != text ||
	    mprotect(memcpy(text, copy, PAGE_SIZE), PAGE_SIZE, PROT_READ | PROT_EXEC))
		return 1;
	while (clock() < strtol(argv[1], NULL, 10) * (CLOCKS_PER_SEC / 1000))
		compute_in_moved_text();
	return 0;
}
