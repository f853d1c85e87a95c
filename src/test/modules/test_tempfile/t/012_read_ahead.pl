
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test that the I/O of compressed files suits a disk that is slow to seek.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use TempFileTest;
use Test::More;

plan skip_all => 'built without injection points' unless injection_points();

my $node = start_node('log_temp_files = -1');

# Scale with the block size, so that the sort always needs two passes.
my $block_size = block_size($node);
my $work_mem = 128 * $block_size;
my $rows = 18 * $block_size;

$node->safe_psql(
	'postgres', qq(
	CREATE TABLE t AS SELECT id, md5(id::text) || md5((-id)::text) AS val
		FROM generate_series(1, $rows) id;
	ANALYZE t;
	SELECT trace_attach()));

# Run a query.  Returns the bytes that it reads and writes, the size of its
# largest file, the number of times that a write does not follow on from the
# last, and the bytes that were asked for before the read ahead of theirs had
# begun.
sub trace
{
	my ($method, $query) = @_;
	my %totals = (read => 0, write => 0, size => 0, jumps => 0, early => 0);
	my (undef, undef, $notices) = $node->psql(
		'postgres', "SET temp_file_compression = $method; SET work_mem = '${work_mem}B';
		SET enable_mergejoin = off; $query",
		on_error_die => 1);
	my (%asked, @asking);
	my $write_end = 0;

	while ($notices =~ /NOTICE:  (\w+) (\S+) (\d+) (\d+)/g)
	{
		my ($kind, $path, $start, $size) = ($1, $2, $3, $4);
		my @kilobytes = map { "$path $_" } $start >> 10 .. ($start + $size - 1) >> 10;

		$totals{$kind} += $size;
		if ($kind eq 'prefetch')
		{
			push @asking, @kilobytes;
		}
		elsif ($kind eq 'read')
		{
			$totals{early} += $size unless grep { !$asked{$_} } @kilobytes;
			@asked{@asking} = (1) x @asking;
			@asking = ();
		}
		else
		{
			delete @asked{@kilobytes};
			$totals{jumps}++ if $start != $write_end;
			$write_end = $start + $size;
			$totals{size} = $write_end if $write_end > $totals{size};
		}
	}
	cmp_ok($totals{read}, '>', $work_mem, "$method: it spills");

	return \%totals;
}

foreach my $method (compression_methods())
{
	my $join = trace($method,
		'SELECT max(a.val || b.val) FROM t a JOIN t b USING (id)');

	# Only the first inner file is needed at once.
	cmp_ok($join->{early}, '>', 0.85 * $join->{read},
		"$method: a join asks for its files early");

	my $sort =
	  trace($method, 'SELECT max(val) FROM (TABLE t ORDER BY val OFFSET 0) s');

	cmp_ok($sort->{early}, '>', 0.85 * $sort->{read},
		"$method: a merge asks for its tapes early");
	cmp_ok($sort->{size}, '<', 0.75 * $sort->{write},
		"$method: a merge reuses blocks");
	cmp_ok($sort->{jumps}, '<', $sort->{write} / (16 * $block_size),
		"$method: it does so in long runs");
}

done_testing();
