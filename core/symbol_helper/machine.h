/* SPDX-License-Identifier: BSD-2-Clause */
/* DWARF register numbers, and their positions in the kernel's pt_regs. */
#ifndef SYMBOL_HELPER_MACHINE_H
#define SYMBOL_HELPER_MACHINE_H

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

#define STACK_ALIGNMENT 16

#if defined(__x86_64__)

enum {
	REGISTER_FP = 6,
	REGISTER_SP = 7,
	REGISTER_RETURN = 16,
	REGISTER_PC = 16,
	REGISTERS = 17
};

#define MACHINE EM_X86_64
#define CODE_ADDRESS_MASK UINT64_MAX

static inline uint64_t get_saved_register(const uint64_t *saved, unsigned int number)
{
	static const uint8_t pt_regs_index[REGISTERS] = { 10, 12, 11, 5, 13, 14, 4, 19, 9,
							  8,  7,  6,  3, 2,  1,	 0, 16 };

	return saved[pt_regs_index[number]];
}

/* A new thread that has not yet returned from clone() has no caller frame. */
static inline bool is_new_thread(const uint64_t *saved)
{
	enum {
		SAVED_RESULT = 10,
		SAVED_SYSCALL = 15
	};

	return !saved[SAVED_RESULT] &&
	       (saved[SAVED_SYSCALL] == SYS_clone || saved[SAVED_SYSCALL] == SYS_clone3);
}

static inline bool is_32_bit(const uint64_t *saved)
{
	enum {
		SAVED_CS = 17,
		USER32_CS = 0x23
	};

	return (uint16_t)saved[SAVED_CS] == USER32_CS;
}

#elif defined(__aarch64__)

enum {
	REGISTER_FP = 29,
	REGISTER_RETURN = 30,
	REGISTER_SP = 31,
	REGISTER_PC = 32,
	REGISTERS = 33
};

#define MACHINE EM_AARCH64
/* The bits above this mask may hold a pointer authentication code. */
#define CODE_ADDRESS_MASK ((1ULL << 48) - 1)

static inline uint64_t get_saved_register(const uint64_t *saved, unsigned int number)
{
	return saved[number];
}

static inline bool is_new_thread(const uint64_t *saved)
{
	enum {
		SAVED_RESULT = 0,
		SAVED_SYSCALL = 8
	};

	return !saved[SAVED_RESULT] &&
	       (saved[SAVED_SYSCALL] == SYS_clone || saved[SAVED_SYSCALL] == SYS_clone3);
}

static inline bool is_32_bit(const uint64_t *saved)
{
	enum {
		SAVED_PSTATE = 33,
		MODE32 = 0x10
	};

	return saved[SAVED_PSTATE] & MODE32;
}

#endif

#endif
