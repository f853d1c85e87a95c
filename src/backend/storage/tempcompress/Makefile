# src/backend/storage/tempcompress/Makefile

subdir = src/backend/storage/tempcompress
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	access.o \
	cache.o \
	codec.o \
	device.o \
	encoder.o \
	file.o \
	frame.o \
	limit.o \
	planes.o \
	planes_pack.o \
	planes_recipe.o \
	policy.o \
	probe.o \
	reader.o \
	shmem.o \
	space.o \
	spill.o \
	takeback.o \
	usage.o \
	writer.o

include $(top_srcdir)/src/backend/common.mk

planes_pack.o: CFLAGS += ${CFLAGS_UNROLL_LOOPS} ${CFLAGS_VECTORIZE}
