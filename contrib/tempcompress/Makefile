# contrib/tempcompress/Makefile

MODULE_big = tempcompress
OBJS = \
	$(WIN32RES) \
	sample.o \
	statements.o \
	stats.o \
	tempcompress.o \
	trial.o

EXTENSION = tempcompress
DATA = tempcompress--1.3.sql
DATA += tempcompress--1.0.sql tempcompress--1.0--1.1.sql tempcompress--1.1--1.2.sql \
	tempcompress--1.2--1.3.sql
PGFILEDESC = "tempcompress - measure the compression of temporary files"

REGRESS = tempcompress oldextversions
TAP_TESTS = 1

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = contrib/tempcompress
top_builddir = ../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
