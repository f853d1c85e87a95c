
# Copyright (c) 2026, PostgreSQL Global Development Group

# A small job for each way of using temporary files, quick enough to be run
# thousands of times.

package Workloads;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use List::Util qw(max);
use TempFileTest;
use Test::More;

our @EXPORT = qw(
  create_workloads
  segment_workload
  run_workload
  check_outcomes
);

# Create what the workloads need, and return them.  Each is a hash of:
#
# name
# settings	SQL to run first
# command	SQL that returns one value, which sums up the result
# expected	that value
# workers	true if it starts parallel workers, and so is slow and never quite
#			the same twice
sub create_workloads
{
	my ($node) = @_;

	# A private file reaches the disk only once it is larger than a frame.
	my $block_size = block_size($node);
	my $scale = max(1, $block_size / 8192);
	my $rows = 2000 * $scale;

	$node->safe_psql(
		'postgres', qq(
		CREATE TABLE sample WITH (parallel_workers = 2) AS
			SELECT id, id * 7919 % $rows AS k, t FROM items WHERE id < $rows;
		ANALYZE sample));
	$node->safe_psql(
		'postgres', qq(
		CREATE FUNCTION index_sample() RETURNS text LANGUAGE plpgsql
			SET enable_seqscan = off SET enable_sort = off AS
		\$\$
		DECLARE
			result text;
		BEGIN
			CREATE INDEX sample_t ON sample (t);
			SELECT hashtext(string_agg(t || id, '')) INTO result
			FROM (SELECT * FROM sample ORDER BY t) s;
			DROP INDEX sample_t;
			RETURN result;
		END
		\$\$));

	my $common =
	  "SET work_mem = @{[ 64 * $scale ]}; SET enable_mergejoin = off;";
	my $parallel = 'SET max_parallel_workers_per_gather = 2;
		SET min_parallel_table_scan_size = 0; SET hash_mem_multiplier = 1;
		SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;';
	my $join = 'SELECT sum(hashtext(a.t || b.t))
		FROM sample a JOIN sample b ON a.id = b.k';

	my $raw_size = 24 * $block_size;

	# "node" is the plan node that is meant to spill.
	my @workloads = (
		{ name => 'hash join', node => 'Hash Join', command => $join },
		{
			name => 'parallel hash join, leader',
			node => 'Parallel Hash Join',
			settings => "$parallel SET max_parallel_workers = 0;",
			command => $join
		},
		{
			name => 'parallel hash join, workers',
			node => 'Parallel Hash Join',
			settings => "$parallel SET parallel_leader_participation = off;",
			command => $join,
			workers => 1
		},
		{
			name => 'tuplestore',
			node => 'WindowAgg',
			command => "SELECT sum(hashtext(t || u)) FROM
				(SELECT t, lead(t, 700 * $scale) OVER () AS u FROM sample) s"
		},
		{
			name => 'tuplestore, random access',
			command => qq(SELECT scroll('WITH c AS MATERIALIZED
				(SELECT * FROM sample WHERE id < $rows / 2) TABLE c'))
		},
		{
			name => 'sort',
			node => 'Sort',
			command => q(SELECT hashtext(string_agg(t, ''))
				FROM (SELECT t FROM sample ORDER BY k) s)
		},
		{
			name => 'sort, random access',
			command => qq(SELECT scroll('SELECT * FROM sample
				WHERE id < $rows / 2 ORDER BY k'))
		},
		{
			name => 'parallel index build',
			command => 'SELECT index_sample()',
			workers => 1
		},
		{
			name => 'hash aggregation',
			node => 'Hashed Aggregate',
			settings => 'SET enable_sort = off;',
			command => 'SELECT sum(hashtext(t || n)) FROM
				(SELECT t, sum(id) AS n FROM sample GROUP BY t) s'
		},

		# These raise an error if they read anything but what they wrote.
		{
			name => 'tapes with short frames',
			command => 'SELECT test_worker_tapes(1)',
			expected => ''
		},
		{
			name => 'shared file with tiny frames',
			command => 'SELECT test_buffile_shared(1, 600, 10) IS NOT NULL',
			expected => 'true'
		},
		{
			name => 'file with raw frames',
			command =>
			  "SELECT test_buffile_large($raw_size, false) IS NOT NULL",
			expected => 'true'
		});

	foreach my $workload (@workloads)
	{
		$workload->{settings} = $common . ($workload->{settings} // '');
		$workload->{expected} //= $node->safe_psql(
			'postgres',
			"$workload->{settings} SET temp_file_compression = none;
			$workload->{command}");

		$node->safe_psql(
			'postgres',
			"$workload->{settings} SELECT summarize_query('$workload->{node}',
				\$q\$$workload->{command}\$q\$, false)"
		) if $workload->{node};
	}

	return @workloads;
}

# Return a workload whose file just reaches a second segment.
sub segment_workload
{
	return {
		name => 'segment boundary',
		settings => '',
		command => 'SELECT test_buffile_large(1075000000, false) IS NOT NULL',
		expected => 'true'
	};
}

# Run SQL with a workload's settings, and return its lines of output.  It can
# refer to the psql variables "command" and "expected".
sub run_workload
{
	my ($node, $workload, $method, $sql) = @_;

	return split(
		/\n/,
		$node->safe_psql(
			'postgres', "$workload->{settings}
			SET temp_file_compression = $method;
			SELECT \$q\$$workload->{command}\$q\$ AS command,
				'$workload->{expected}' AS expected \\gset
			$sql"));
}

# Check that each of the results of attempt() is either the right rows or an
# error that matches the pattern.  Returns the number of errors.
sub check_outcomes
{
	my ($name, $pattern, @outcomes) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	my @failures = grep { $_ ne 'right rows' } @outcomes;
	my @unexpected = grep { !/$pattern/ } @failures;

	ok(@outcomes && !@unexpected, "$name: right rows or proper error")
	  or diag(join("\n", @unexpected));

	return scalar @failures;
}

1;
