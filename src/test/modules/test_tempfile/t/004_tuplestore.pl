
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test compressed tuplestores.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use SpillChecks;
use TempFileTest;
use Test::More;

my $node = start_node('');
my $window = 'SELECT t, count(*) OVER () FROM items';

check_space($node, 'window', "SELECT sum(hashtext(t) + count) FROM ($window) w");
check_damage($node, 'window', $window);

# A held cursor outlives its transaction, errors, and the setting.
check_space(
	$node, 'held cursor', q(
	DECLARE c SCROLL CURSOR WITH HOLD FOR TABLE items;
	SET temp_file_compression = none;
	FETCH 500 c;
	BEGIN; SAVEPOINT s; FETCH ABSOLUTE 15000 c; ROLLBACK TO s;
	FETCH BACKWARD 500 c; ROLLBACK;
	FETCH ALL c; CLOSE c));

foreach my $method (compression_methods())
{
	my $log_start = -s $node->logfile;
	my ($shown) =
	  $node->safe_psql('postgres',
		"SET temp_file_compression = $method; EXPLAIN ANALYZE $window") =~
	  /Storage: Disk  Maximum Storage: (\d+)kB/;
	my ($size) = slurp_file($node->logfile, $log_start) =~ /, size (\d+)/;

	is($shown, int(($size + 1023) / 1024), "$method: EXPLAIN's disk usage");
}

my $leads = join(', ', map { "lead(t, $_ * 300) OVER ()" } 1 .. 200);
check_memory(
	$node, 'many read pointers',
	"EXPLAIN (ANALYZE, TIMING OFF) SELECT watch_memory(), $leads
	 FROM (SELECT t FROM items, generate_series(1, 4)) i LIMIT 1500");

my $ctes =
  join(' UNION ALL ',
	('(WITH c AS MATERIALIZED (TABLE items LIMIT 1000) TABLE c UNION ALL TABLE c)')
	  x 300);
check_memory($node, 'many tuplestores',
	"SELECT count(*) FROM ($ctes) u WHERE watch_memory()");

done_testing();
