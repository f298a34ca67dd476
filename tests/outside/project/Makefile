# SPDX-License-Identifier: MIT
WARNINGS = -Wall -Wextra -Wpedantic -Werror
CPPFLAGS = $(shell pkg-config --cflags libaccel)
CFLAGS = -std=c11 $(WARNINGS)
CXXFLAGS = -std=c++17 $(WARNINGS)
LIBS = $(shell pkg-config --libs libaccel)
STATIC_LIBS = $(patsubst -laccel,-l:libaccel.a,$(shell pkg-config --libs --static libaccel))

all: c-shared cxx-shared c-static

%.kernel.c: %.kernel
	$(shell pkg-config --variable=kernelc libaccel) $< -o $@ $(KERNELC_FLAGS)

c-shared: main.c triple.kernel.o
	$(CC) $(CPPFLAGS) $(CFLAGS) $^ $(LIBS) -o $@

cxx-shared: main.cpp triple.kernel.o
	$(CXX) $(CPPFLAGS) $(CXXFLAGS) $^ $(LIBS) -o $@

c-static: main.c triple.kernel.o
	$(CC) $(CPPFLAGS) $(CFLAGS) $^ $(STATIC_LIBS) -o $@

# Make must not try to link triple.kernel from triple.kernel.o.
%: %.o
%: %.c

.SECONDARY:
