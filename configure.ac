AC_PREREQ([2.69])
AC_INIT([probed], [0.1.0])
AC_CONFIG_SRCDIR([core/cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])

# Autoconf removes core dumps with "rm -f core", which fails on the directory of that name.
rm() {
  for rm_word; do shift; test "x$rm_word" = xcore || set -- "$@" "$rm_word"; done
  command rm "$@"
}

AM_INIT_AUTOMAKE([foreign subdir-objects nostdinc tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AC_PROG_CC
AM_CONDITIONAL([NATIVE_BUILD], [test "x$cross_compiling" != xyes])
# Set here because automake would take it for the flags of a program called PLUGIN.
AC_SUBST([PLUGIN_LDFLAGS], [-shared])
AC_PROG_RANLIB
AM_PROG_AR
PROBED_PROG_BPF

AC_ARG_ENABLE([werror],
  [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "x$enable_werror" = xyes], [AC_SUBST([WERROR], [-Werror])])

AC_ARG_VAR([SANITIZE], [compiler flags for the unit tests @<:@ASan and UBSan@:>@])
: "${SANITIZE=-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer}"

PKG_CHECK_MODULES([HELPER_DEPS], [capstone libdw libelf liblzma])
PKG_CHECK_MODULES([LIBBPF], [libbpf >= 1.1])
PKG_CHECK_MODULES([LIBCAP], [libcap])
PKG_CHECK_MODULES([LIBCONFIG], [libconfig >= 1.5])
PKG_CHECK_MODULES([LIBELF], [libelf])
PKG_CHECK_MODULES([LIBEVENT], [libevent_core >= 2.1])
PKG_CHECK_MODULES([LIBMD], [libmd])
PKG_CHECK_MODULES([LIBMICROHTTPD], [libmicrohttpd >= 0.9.71])
PKG_CHECK_MODULES([LIBPROTOBUF_C], [libprotobuf-c])
PKG_CHECK_MODULES([LIBSECCOMP], [libseccomp])
PKG_CHECK_MODULES([ZLIB], [zlib])
AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash.h is missing (Debian: uthash-dev)])])
# Debian and Ubuntu install it under libiberty/, and the Red Hat family at the top level.
AC_CHECK_HEADERS([libiberty/demangle.h demangle.h], [demangle_header=$ac_header; break])
AS_IF([test -z "$demangle_header"],
  [AC_MSG_ERROR([demangle.h is missing (Debian: libiberty-dev; Red Hat: binutils-devel)])])
AC_CHECK_LIB([iberty], [cplus_demangle], [:],
  [AC_MSG_ERROR([libiberty is missing (Debian: libiberty-dev)])])
AC_CHECK_LIB([unistring], [u8_check], [AC_SUBST([LIBUNISTRING_LIBS], [-lunistring])],
  [AC_MSG_ERROR([libunistring is missing (Debian: libunistring-dev)])])
AC_SEARCH_LIBS([dlopen], [dl])
AC_CHECK_PROGS([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing (Debian: protobuf-c-compiler)])])

PKG_CHECK_MODULES([TEST], [cmocka jansson], [:],
  [AC_MSG_WARN([cmocka or jansson is missing, so "make check" will not work])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
