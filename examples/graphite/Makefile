NAME = graphite
CFLAGS ?= -O2 -g -Wall
SDK := $(shell pkg-config --cflags probed)

$(NAME).so: $(NAME).c
	$(CC) $(SDK) $(CFLAGS) $(LDFLAGS) -fPIC -shared -o $@ $<

install: $(NAME).so
	install -m 644 -Dt $(DESTDIR)$(shell pkg-config --variable=plugindir probed) $<

clean:
	rm -f $(NAME).so

.PHONY: install clean
