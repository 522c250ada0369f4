// SPDX-License-Identifier: BSD-2-Clause
/* A shared library without a plugin descriptor. */

__attribute__((visibility("default"))) const int unrelated_symbol = 1;
