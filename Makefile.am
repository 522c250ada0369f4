# One non-recursive build. Each part of the tree lists its own files in a fragment.

ACLOCAL_AMFLAGS = -I m4

plugindir = $(libdir)/probed
# Callbacks and tracepoints have the parameters that they are given.
WARNINGS = -Wall -Wextra -Wshadow -Wno-unused-parameter $(WERROR)

# Plugins see the SDK alone. Only the core and its unit tests add CORE_CPPFLAGS.
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include -I$(srcdir)/bpf -Ibpf $(LIBBPF_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fPIC -fvisibility=hidden $(WARNINGS) \
	-Wmissing-prototypes -Wformat=2 -Wno-missing-field-initializers

sbin_PROGRAMS =
pkglibexec_PROGRAMS =
plugin_PROGRAMS =
check_PROGRAMS =
check_LIBRARIES =
EXTRA_PROGRAMS =
TESTS =
CLEANFILES =
LINT_CPPFLAGS =
EXTRA_DIST = CHANGELOG.md LICENSE debian docs examples
# Beside the built-in directory, for running from the build tree.
BUILD_PLUGIN_DIR = $(abs_builddir)/plugins:$(abs_builddir)/sinks

include include/local.am
include core/local.am
include bpf/local.am
include plugins/local.am
include sinks/local.am
include etc/local.am
include man/local.am
include tests/local.am
