
# Copyright (c) 2026, PostgreSQL Global Development Group

# Compare tuplestores with models, and generated queries with what they return
# when nothing is compressed.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(shuffle);
use TempFileTest;
use Test::More;

my $node = start_node(
	q(
log_temp_files = -1
min_parallel_table_scan_size = 0
parallel_setup_cost = 0
parallel_tuple_cost = 0
), raw_frames_suffice => 1);
my @methods = (compression_methods(), 'auto');

# The functions raise an error if a tuplestore differs from the model.
sub test_tuplestores
{
	my ($method) = @_;
	my $seeds = large_tests() ? 40 : 4;

	my ($compared, $framed) = split(
		/\n/,
		$node->safe_psql(
			'postgres', "SET temp_file_compression = $method;
			SELECT min(test_tuplestore(seed, (ARRAY[1, 3, 40])[seed % 3 + 1],
				seed & 1 > 0, seed & 2 > 0))
			FROM generate_series(1, $seeds) seed;
			SELECT frames_decoded() > 0"));
	cmp_ok($compared, '>', 1000, "$method: tuplestores agree with the model");
	is($framed, 't', "$method: tuplestores were made of frames");

	is( $node->safe_psql(
			'postgres', "SET temp_file_compression = $method;
			SELECT count(test_shared_tuplestore(seed, 3000))
			FROM generate_series(1, $seeds) seed;
			SELECT frames_decoded() > 0"),
		"$seeds\nt",
		"$method: shared tuplestores agree with the model");
	return;
}

sub pick
{
	my @choices = @_;

	return $choices[ rand @choices ];
}

# Expressions for a column, in terms of the row number i and a hash h of it.
my @columns = (
	'i % 7 = 0',
	'(h % 100)::int2',
	'h',
	'i::int8 * 1000003',
	'h / 7.0',
	'h::float8 / 3',
	q(date '2000-01-01' + i / 10),
	q('constant'::text),
	'ARRAY[i, h, i % 3]',
	'sha512(int4send(h))',
	q(repeat('ab', h & 63)),
	q(jsonb_build_object('id', i, 'tag', h % 5)),
	q(encode(sha256(int4send(h % 50)), 'hex')));

# Make a table with a unique id, a key k, and columns c1 to c5.
sub generate_table
{
	my ($name) = @_;
	my $rows = 3000 + int(rand 3000);
	my $keys = int($rows / pick(1, 2, 4));
	my $seed = int(rand 1000);
	my @chosen = shuffle @columns;
	my $list = join(
		', ',
		map {
			sprintf(
				'CASE WHEN (h >> %d) & 15 >= %d THEN %s END AS c%d',
				4 * $_, pick(0, 0, 1, 12),
				$chosen[$_], $_)
		} 1 .. 5);

	return "CREATE TABLE $name AS
		SELECT i AS id, nullif((h & 65535) % $keys, 0) AS k, $list
		FROM generate_series(1, $rows) i, hashint4(i + $seed) h;
		ANALYZE $name;";
}

# Make a query of one of several shapes, with a result in no particular order.
sub generate_query
{
	my ($shape, @tables) = @_;
	my ($r, $s) = map { pick(@tables) } 1 .. 2;
	my ($x, $y) = shuffle map { "c$_" } 1 .. 5;
	my $join = pick(qw(INNER LEFT RIGHT FULL));
	my $not = pick('', 'NOT');
	my $setop = pick('UNION', 'INTERSECT ALL', 'EXCEPT');
	my $distance = pick(1, 50, 2000);

	# Stored values of this size would be toasted.
	my $wide = "(SELECT *, repeat(id::text, CASE id % 500 WHEN 0 THEN id * 5
		ELSE 20 END) AS w FROM $r OFFSET 0)";

	my @shapes = (
		"SELECT a, b FROM $r a $join JOIN $s b USING (k)",
		"SELECT a, b.$x FROM $wide a $join JOIN $s b ON a.id = b.k",
		"SELECT * FROM $r a WHERE $not EXISTS
			(SELECT FROM $s b WHERE b.k = a.k AND b::text > a::text)",
		"SELECT k, $x, count(*), max(w) FROM $wide a GROUP BY k, $x",
		"SELECT id, k, $x, $y, count(*) FROM $r
			GROUP BY GROUPING SETS ((id, $x), (k, $y), ())",
		"SELECT *, row_number() OVER (ORDER BY $x DESC, $y, id) FROM $wide a",
		"SELECT lag(a, $distance) OVER w, lead($y, $distance) OVER w,
			count(*) OVER () FROM $r a WINDOW w AS (ORDER BY k, id)",
		"WITH c AS MATERIALIZED (SELECT * FROM $wide a)
			SELECT a, b.$y FROM c a JOIN c b ON a.id = b.k",
		"SELECT a::text FROM $r a $setop SELECT a::text FROM $r a WHERE k > 99",
		"SELECT scroll('SELECT * FROM $wide a ORDER BY $x, id')");

	return $shapes[ $shape % @shapes ];
}

sub generate_settings
{
	my %settings = (
		work_mem => pick(64, 64, 100, 200),
		hash_mem_multiplier => pick(1, 2),
		max_parallel_workers_per_gather => pick(0, 0, 2),
		parallel_leader_participation => pick('on', 'off'),
		enable_nestloop => 'off',
		pick(qw(enable_hashjoin enable_mergejoin enable_sort enable_hashagg))
		  => 'off');

	return join('', map { "SET $_ = $settings{$_}; " } sort keys %settings);
}

sub test_queries
{
	my $count = large_tests() ? 300 : 30;
	my @tables = map { "t$_" } 1 .. $count / 10;
	my $framed = 0;

	srand(1);
	$node->safe_psql('postgres',
		join('', map { generate_table($_) } @tables));

	foreach my $i (1 .. $count)
	{
		my $settings = generate_settings();
		my $query = generate_query($i, @tables);
		my $runs = join(
			'',
			map {
				"SET temp_file_compression = $_;
				SELECT count(*), sum(hashtext(q::text)) FROM ($query) q;"
			} ('none', @methods));

		my ($expected, @results) = split(
			/\n/,
			$node->safe_psql(
				'postgres', "$settings $runs SELECT frames_decoded()"));
		$framed++ if pop(@results) > 0;

		is_deeply(\@results, [ ($expected) x @methods ], "query $i")
		  or diag("$settings\n$query");
	}

	note("$framed of $count queries read frames");
	cmp_ok($framed, '>', $count / 2, 'most of the queries spilled');
	return;
}

test_tuplestores($_) foreach @methods;
test_queries();

done_testing();
