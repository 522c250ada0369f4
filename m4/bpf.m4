# PROBED_PROG_BPF
# Finds a clang that targets BPF. Sets CLANG, LLVM_STRIP and BPF_TARGET_FLAGS.
AC_DEFUN([PROBED_PROG_BPF], [
  AC_ARG_VAR([CLANG], [clang that compiles the BPF programs])
  AC_ARG_VAR([LLVM_STRIP], [llvm-strip that removes their DWARF])
  AC_CHECK_PROGS([CLANG], [clang])
  AC_CHECK_PROGS([LLVM_STRIP], [llvm-strip])
  AS_IF([test -z "$CLANG" || test -z "$LLVM_STRIP"],
    [AC_MSG_ERROR([clang and llvm-strip are needed for the BPF programs; run ./bootstrap deps])])

  AS_CASE([$host_cpu],
    [x86_64], [bpf_arch=x86],
    [aarch64], [bpf_arch=arm64],
    [AC_MSG_ERROR([probed supports x86-64 and arm64, not $host_cpu])])

  # v3 has the atomics that return a value. Debian keeps asm/types.h in a multiarch directory.
  BPF_TARGET_FLAGS="-target bpfel -mcpu=v3 -O2 -g -fno-stack-protector -D__TARGET_ARCH_$bpf_arch"
  BPF_TARGET_FLAGS="$BPF_TARGET_FLAGS -idirafter /usr/include/$host_cpu-linux-gnu"
  AC_SUBST([BPF_TARGET_FLAGS])
])
