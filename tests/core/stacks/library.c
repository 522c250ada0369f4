// SPDX-License-Identifier: BSD-2-Clause
/* This file is built into two libraries that differ only in the function name NAME. */
#ifndef NAME
#define NAME in_first
#endif

static volatile int sink;

static void NAME(void (*work)(long), long ns)
{
	work(ns);
	sink++;
}

__attribute__((visibility("default"))) void (*const entry)(void (*)(long), long) = NAME;
