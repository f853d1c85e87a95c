# src/test/modules/test_tempfile/Makefile

PGFILEDESC = "test_tempfile - test code for temporary file compression"

MODULE_big = test_tempfile
OBJS = \
	$(WIN32RES) \
	test_buffile.o \
	test_encoder.o \
	test_faults.o \
	test_frames.o \
	test_planes.o \
	test_policy.o \
	test_streams.o \
	test_take_back.o \
	test_tapes.o \
	test_tuplestores.o \
	test_usage.o \
	test_tempfile.o

EXTENSION = test_tempfile
DATA = test_tempfile--1.0.sql

REGRESS = frames setting hashjoin
REGRESS += parallel_hash
REGRESS += tuplestore
REGRESS += explain
REGRESS += sort index_build hashagg
REGRESS += planes encoder
REGRESS += policy

TAP_TESTS = 1

EXTRA_INSTALL = contrib/amcheck

export enable_injection_points

ifdef USE_PGXS
PG_CONFIG = pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
else
subdir = src/test/modules/test_tempfile
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global
include $(top_srcdir)/contrib/contrib-global.mk
endif
