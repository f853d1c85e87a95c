#-------------------------------------------------------------------------
#
# Makefile--
#    Makefile for storage/tempcompress
#
# IDENTIFICATION
#    src/backend/storage/tempcompress/Makefile
#
#-------------------------------------------------------------------------

subdir = src/backend/storage/tempcompress
top_builddir = ../../../..
include $(top_builddir)/src/Makefile.global

OBJS = \
	auto.o \
	codec.o \
	encoder.o \
	frame.o \
	marks.o \
	memory.o \
	planes.o \
	planes_pack.o \
	planes_recipe.o \
	policy.o \
	sizes.o \
	spill.o \
	stream.o \
	usage.o

include $(top_srcdir)/src/backend/common.mk
