
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test that a role without the privilege on temp_file_compression gets a codec
# for the rows that it could read, and for no others.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(max);
use TempFileTest;
use Test::More;

my $node = start_node(
	q(
log_temp_files = -1
maintenance_work_mem = 64kB
min_parallel_table_scan_size = 0
parallel_leader_participation = off
parallel_setup_cost = 0
parallel_tuple_cost = 0
));
my $method = (compression_methods())[0];

# With larger blocks, it takes more rows before anything is written.
my $scale = max(1, block_size($node) / 8192);
my $rows = 4000 * $scale;

$node->safe_psql(
	'postgres', "\\set rows $rows\n" . q(
	CREATE ROLE keeper;
	CREATE ROLE visitor;
	CREATE ROLE trusted IN ROLE visitor;
	CREATE ROLE deputy IN ROLE keeper;
	GRANT SET ON PARAMETER temp_file_compression TO trusted;
	GRANT CREATE ON SCHEMA public TO keeper;
	SET ROLE keeper;

	CREATE TABLE open AS SELECT id, md5(id::text) || repeat(' some text', 17) AS t
		FROM generate_series(1, :rows) id;
	CREATE TABLE closed AS TABLE open;
	CREATE TABLE half_open AS SELECT *, t AS hidden FROM open;
	CREATE TABLE by_column AS TABLE open;
	CREATE TABLE dropped AS TABLE half_open;
	CREATE TABLE guarded AS TABLE open;
	CREATE TABLE parted (LIKE open) PARTITION BY HASH (id);
	CREATE TABLE part PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0);
	INSERT INTO parted TABLE open;
	CREATE DOMAIN wrapped AS dropped[];
	CREATE TABLE nested AS SELECT id, ARRAY[d]::wrapped AS t FROM dropped d;
	ALTER TABLE dropped DROP hidden;
	CREATE TABLE parent (id int PRIMARY KEY);
	INSERT INTO parent VALUES (1);
	CREATE TABLE child AS SELECT 1 AS id, t FROM open;
	ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES parent ON DELETE CASCADE;
	CREATE TABLE base (id int);
	CREATE TABLE heir (t text) INHERITS (base);
	INSERT INTO heir SELECT * FROM open LIMIT 1;
	CREATE FUNCTION sort_old() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN PERFORM * FROM (SELECT old.t || t FROM open ORDER BY -id) s; RETURN NULL; END';
	CREATE TRIGGER t AFTER DELETE ON heir FOR EACH ROW EXECUTE FUNCTION sort_old();
	CREATE TABLE bell (id int);
	CREATE RULE ring AS ON INSERT TO bell DO INSTEAD
		SELECT count(t) FROM (TABLE closed ORDER BY -id OFFSET 0) s;
	CREATE INDEX closed_t ON closed (t, id);
	CREATE INDEX dropped_t ON dropped (t, id);
	CREATE MATERIALIZED VIEW summary AS SELECT count(t) FROM (TABLE closed ORDER BY -id OFFSET 0) s;

	ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
	CREATE POLICY may_see ON guarded FOR SELECT USING (id % 4 > 0);
	CREATE POLICY may_change ON guarded FOR UPDATE USING (true);

	CREATE VIEW of_open AS TABLE open;
	CREATE VIEW of_closed AS TABLE closed;
	CREATE VIEW barrier WITH (security_barrier) AS TABLE closed;
	CREATE VIEW of_guarded AS TABLE guarded;
	CREATE VIEW as_invoker WITH (security_invoker) AS TABLE guarded;

	CREATE FUNCTION ignore() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
	CREATE TRIGGER t AFTER UPDATE ON half_open REFERENCING OLD TABLE AS o EXECUTE FUNCTION ignore();
	CREATE TRIGGER t AFTER UPDATE ON dropped REFERENCING OLD TABLE AS o EXECUTE FUNCTION ignore();
	CREATE TRIGGER t AFTER UPDATE ON guarded REFERENCING OLD TABLE AS o EXECUTE FUNCTION ignore();
	CREATE TRIGGER t AFTER UPDATE ON open REFERENCING OLD TABLE AS o EXECUTE FUNCTION ignore();
	CREATE TRIGGER t AFTER DELETE ON child REFERENCING OLD TABLE AS o EXECUTE FUNCTION ignore();
	CREATE TRIGGER i AFTER INSERT ON open REFERENCING NEW TABLE AS n EXECUTE FUNCTION ignore();
	CREATE TRIGGER i AFTER INSERT ON half_open REFERENCING NEW TABLE AS n EXECUTE FUNCTION ignore();

	CREATE FUNCTION secret(int) RETURNS text LANGUAGE plpgsql SECURITY DEFINER PARALLEL SAFE
		AS 'BEGIN RETURN repeat(''hidden '', 30); END';
	CREATE FUNCTION secrets() RETURNS SETOF closed LANGUAGE sql SECURITY DEFINER AS 'TABLE closed';
	CREATE FUNCTION count_secrets() RETURNS int8 LANGUAGE sql SECURITY DEFINER
		AS 'SELECT count(t) FROM (TABLE closed ORDER BY -id OFFSET 0) s';
	CREATE FUNCTION open_cursor() RETURNS refcursor LANGUAGE plpgsql SECURITY DEFINER AS $$
	DECLARE
		c refcursor := 'c';
		hidden text := secret(0);
	BEGIN
		OPEN c FOR SELECT hidden || id FROM open ORDER BY -id;
		RETURN c;
	END $$;
	CREATE FUNCTION own_rows() RETURNS SETOF open LANGUAGE plpgsql
		AS 'BEGIN RETURN QUERY TABLE open; END';

	GRANT SELECT, INSERT, UPDATE ON open, dropped, guarded, parted, nested TO visitor;
	GRANT SELECT ON of_open, of_closed, barrier, of_guarded, as_invoker TO visitor;
	GRANT SELECT (id, t), INSERT, UPDATE (t) ON half_open TO visitor;
	GRANT SELECT (id, t) ON by_column TO visitor;
	GRANT SELECT, INSERT, DELETE ON parent, bell, base TO visitor;
	GRANT MAINTAIN ON closed, summary TO visitor));

sub sorting
{
	my ($from, $value) = @_;

	return "SELECT count(v) FROM (SELECT @{[ $value // 't' ]} AS v FROM $from r ORDER BY -id OFFSET 0) s";
}

sub copying
{
	my ($table) = @_;

	return join("\n", "COPY $table (t) FROM stdin;", (map { rand() . ' text' x 40 } 1 .. 9000 * $scale), "\\.\n");
}

my $parallel = 'SET max_parallel_workers_per_gather = 2;';
my $sort_only = 'SET enable_indexscan = off;';

my %hidden = (
	'view' => sorting('of_closed'),
	'security barrier' => sorting('barrier'),
	'view, in workers' => "$parallel " . sorting('of_closed'),
	'view around row security' => sorting('of_guarded'),
	'column grants' => sorting('half_open'),
	'query of a definer' => 'SELECT count_secrets()',
	'result of a definer' => 'SELECT count(*) FROM secrets()',
	'values of a definer' => sorting('open', 'secret(id)') =~ s/-id/1, id/r,
	'values that only workers get from a definer' => "$parallel SET enable_gathermerge = off; "
	  . sorting('(SELECT id, secret(id) AS t FROM open OFFSET 0)'),
	'cursor of a definer' => 'SELECT open_cursor(); MOVE ALL c',
	'held cursor' => 'DECLARE c CURSOR WITH HOLD FOR TABLE of_closed; COMMIT; BEGIN',
	'rule' => 'INSERT INTO bell VALUES (1)',
	'foreign key' => 'DELETE FROM parent',
	'trigger of a child' => 'DELETE FROM base',
	'dropped column, from a held cursor' =>
	  'DECLARE c CURSOR WITH HOLD FOR SELECT d FROM dropped d; COMMIT; BEGIN; FETCH ALL c',
	'UPDATE' => 'UPDATE half_open SET t = t',
	'UPDATE without the policy for SELECT' => "UPDATE guarded SET id = 0",
	'MERGE' => 'MERGE INTO half_open h USING open o ON h.id = o.id WHEN MATCHED THEN UPDATE SET t = o.t',
	'COPY' => copying('half_open'),
	'dropped column, whole rows' => sorting('dropped', 'r'),
	'dropped column, transition table' => 'UPDATE dropped SET t = t',
	'dropped column, in a value' => sorting('nested'),
	'REINDEX' => 'REINDEX TABLE closed',
	'REINDEX, in workers' => "SET maintenance_work_mem = '96MB'; REINDEX TABLE closed",
	'CLUSTER' => "$sort_only CLUSTER closed USING closed_t",
	'REFRESH' => 'REFRESH MATERIALIZED VIEW summary');

my %readable = (
	'table' => sorting('open'),
	'table, in workers' => "$parallel " . sorting('open'),
	'view' => sorting('of_open'),
	'partitions' => sorting('parted'),
	'row security' => sorting('guarded'),
	'view under row security' => sorting('as_invoker'),
	'grants on all columns' => sorting('by_column'),
	'beside a dropped column' => sorting('dropped'),
	'function' => 'SELECT count(*) FROM own_rows()',
	'UPDATE' => 'UPDATE open SET t = t',
	'UPDATE under row security' => 'UPDATE guarded SET t = t',
	'COPY' => copying('open'),
	'cursor' => 'DECLARE c CURSOR FOR TABLE open ORDER BY -id; SELECT secret(0); MOVE ALL c',
	'after a hidden value' => 'SELECT secret(0); ' . sorting('open'));

# Run commands as a role, and say what became of the rows that they spilled.
sub outcome
{
	my ($role, $sql, $setting) = @_;

	$sql .= ';' unless $sql =~ /\n$/;
	my $output = with_method(
		$node, $setting // $method,
		"BEGIN; SET ROLE $role; $sql ROLLBACK; SELECT bytes_encoded(), bytes_stored()");
	my ($raw, $stored) = $output =~ /(\d+)\|(\d+)\z/;

	return 'nothing spilled' if $raw < 100_000;
	return $stored > $raw ? 'raw' : $stored < $raw / 2 ? 'compressed' : "$stored of $raw";
}

foreach my $name (sort keys %hidden)
{
	is(outcome('visitor', $hidden{$name}, $_), 'raw', "hidden, $_: $name") foreach $method, 'auto';
	is(outcome('trusted', $hidden{$name}), 'compressed', "hidden, with the privilege: $name");
}
is(outcome('visitor', $readable{$_}), 'compressed', "readable: $_") foreach sort keys %readable;

foreach my $role (qw(keeper deputy))
{
	is(outcome($role, $hidden{$_}), 'compressed', "$role: $_")
	  foreach 'REINDEX', 'REINDEX, in workers', 'CLUSTER', 'REFRESH', 'query of a definer';
}
is(outcome('keeper', 'CREATE INDEX ON dropped (t)'), 'compressed', 'index beside a dropped column');
like(outcome('keeper', "$sort_only CLUSTER dropped USING dropped_t"), qr/^raw/, 'CLUSTER with one');

is( outcome(
		'visitor', 'PREPARE p AS ' . sorting('of_open') . ' LIMIT $1; EXECUTE p(0);
		RESET ROLE; REVOKE SELECT ON open FROM visitor; SET ROLE visitor; EXECUTE p(1)'),
	'raw',
	'a prepared statement after a REVOKE');
is(outcome($_, 'DECLARE c CURSOR FOR TABLE closed ORDER BY -id; SET ROLE visitor; MOVE ALL c'),
	'raw', "a cursor of $_ after SET ROLE")
  foreach 'keeper', 'NONE';

is( outcome(
		'keeper', 'CREATE VIEW v AS TABLE open ORDER BY -id;
		DECLARE c CURSOR FOR TABLE v; DROP VIEW v; MOVE ALL c'),
	'raw',
	'a cursor whose view is gone');
is( outcome(
		'NONE', "CREATE FUNCTION f() RETURNS SETOF text LANGUAGE plpgsql SET temp_file_compression = $method
		AS 'BEGIN FOR i IN 1 .. 9000 LOOP RETURN NEXT rpad(md5(i::text), 200); END LOOP; END';
		SELECT count(*) FROM f()", 'none'),
	'compressed',
	'a function that turns compression on');

# Have a guess spilled beside a secret.  Return all that can be seen of the size.
sub figures
{
	my ($role, $setting, $guess) = @_;
	my $query = "WITH w AS MATERIALIZED (SELECT md5('right' || id), secret(id), md5('$guess' || id)
		FROM open) SELECT count(*) FROM w";
	my $limits = join('',
		map { "RESET ROLE; SET temp_file_limit = $_; SET ROLE $role; $query;" } map { 40 * $scale * $_ } 1 .. 35);
	my (undef, $output) = $node->psql(
		'postgres', "SET temp_file_compression = $setting; SET ROLE $role;
		EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF, SUMMARY OFF) $query;
		$limits SELECT bytes_stored(), bytes_taken_back()",
		on_error_stop => 0);

	return $output =~ s/Buffers: shared.*?(, |$)//gmr;
}

foreach my $setting (all_methods())
{
	my $right = figures('visitor', $setting, 'right');

	is(figures('visitor', $setting, 'wrong'), $right, "$setting: a right guess looks like a wrong one");
	like($right, qr/Temp Compression Withheld: .*\n(?s:.*)^$rows$/m, "$setting: EXPLAIN says why");
}
isnt(figures('trusted', $method, 'wrong'), figures('trusted', $method, 'right'),
	'with the privilege, it does not');

$node->stop;
done_testing();
