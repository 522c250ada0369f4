NAME = process-lifetime
CLANG ?= clang
CFLAGS ?= -O2 -g -Wall
SDK := $(shell pkg-config --cflags probed)

$(NAME).so: $(NAME).c $(NAME).bpf.o
	$(CC) $(SDK) $(CFLAGS) $(LDFLAGS) -fPIC -shared -o $@ $<

$(NAME).bpf.o: $(NAME).bpf.c
	$(CLANG) $(SDK) $(shell pkg-config --variable=bpf_cflags probed) -Wall -c -o $@ $<

install: $(NAME).so
	install -m 644 -Dt $(DESTDIR)$(shell pkg-config --variable=plugindir probed) $<

clean:
	rm -f $(NAME).so $(NAME).bpf.o

.PHONY: install clean
