
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test what temp_file_compression = auto learns about memory and disks.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use Fcntl;
use File::Basename qw(dirname);
use File::Path qw(make_path);
use PostgreSQL::Test::Utils;
use TempFileTest;
use Test::More;

my $node = start_node('', raw_frames_suffice => 1);

# Call a probe on a system that has these files.
sub probe_with
{
	my ($probe, %files) = @_;
	my $root = PostgreSQL::Test::Utils::tempdir;

	foreach my $name (keys %files)
	{
		make_path(dirname("$root/$name"));
		append_to_file("$root/$name", $files{$name});
	}
	return $node->safe_psql('postgres', "SELECT probe_$probe('$root')");
}

sub memory_with
{
	return probe_with('memory', @_);
}

my $groups = 'sys/fs/cgroup';
my $unit = "$groups/system.slice/pg.service";
my %machine = ('proc/meminfo' => "MemTotal: 900 kB\nMemAvailable:    500 kB\n");
my %in_unit = (
	%machine,
	'proc/self/cgroup' => "1:name=systemd:/\n0::/system.slice/pg.service\n",
	"$unit/memory.current" => "50000\n",
	"$unit/memory.stat" =>
	  "anon 9000\nfile 41000\ninactive_file 30000\nactive_file 5000\n");

cmp_ok(memory_with(), '>', 2**50, 'nothing is known');
is(memory_with(%machine), 512000, 'no control groups');
is( memory_with(
		%in_unit,
		"$unit/memory.max" => "max\n",
		"$unit/memory.high" => "max\n"),
	512000,
	'a group without limits');
is(memory_with(%in_unit, "$unit/memory.max" => "100000\n"),
	85000, 'cached files do not count against the limit');
is( memory_with(
		%in_unit,
		"$unit/memory.max" => "100000\n",
		"$unit/memory.high" => "80000\n"),
	65000,
	'memory.high');
is(memory_with(%in_unit, "$unit/memory.max" => "9000000\n"),
	512000, 'a limit that the machine cannot fill');
is(memory_with(%in_unit, "$unit/memory.high" => "10000\n"),
	0, 'a group that is over its limit');
is( memory_with(
		%in_unit,
		"$unit/memory.max" => "100000\n",
		"$groups/system.slice/memory.max" => "200000\n",
		"$groups/system.slice/memory.current" => "170000\n"),
	30000,
	'an ancestor that others have filled');
is( memory_with(
		%machine,
		'proc/self/cgroup' => "0::/\n",
		"$groups/memory.max" => "100000\n"),
	100000,
	'a container');

my %version_1 = (
	%machine,
	'proc/self/cgroup' => "5:cpu,cpuacct:/\n4:memory:/docker/1f\n0::/\n");

sub stat_v1
{
	my ($directory, $limit) = @_;

	return (
		"$directory/memory.usage_in_bytes" => "50000\n",
		"$directory/memory.stat" =>
		  "active_file 1\nhierarchical_memory_limit $limit\n"
		  . "total_inactive_file 30000\ntotal_active_file 5000\n");
}

is( memory_with(%version_1, stat_v1("$groups/memory", '9223372036854771712')),
	512000,
	'version 1 without a limit');
is(memory_with(%version_1, stat_v1("$groups/memory/docker/1f", 70000)),
	55000, 'version 1, seen from the host');
is(memory_with(%version_1, stat_v1("$groups/memory", 100000)),
	85000, 'version 1, with the group mounted at the top');

my $processors = probe_with('processors');

cmp_ok($processors, '>=', 1, 'there is a processor');
is(probe_with('processors', %in_unit, "$unit/cpu.max" => "max 100000\n"),
	$processors, 'no quota');
is(probe_with('processors', %in_unit, "$unit/cpu.max" => "50000 100000\n"),
	1, 'a quota of half a processor');
is( probe_with(
		'processors', %version_1,
		"$groups/cpu,cpuacct/cpu.cfs_quota_us" => "100000\n",
		"$groups/cpu,cpuacct/cpu.cfs_period_us" => "100000\n"),
	1,
	'a quota in version 1');

my $directory = PostgreSQL::Test::Utils::tempdir;

SKIP:
{
	# Fcntl may lack O_TMPFILE, so spell it out.
	skip 'the probe needs a codec, and unnamed files', 2
	  unless compression_methods()
	  && $^O eq 'linux'
	  && sysopen(my $file, $directory,
		0x400000 | Fcntl::O_DIRECTORY() | O_WRONLY);

	cmp_ok($node->safe_psql('postgres', "SELECT probe_disk('$directory')"),
		'>', 0, 'a disk can be probed');
	is_deeply([ grep { !/^\.\.?$/ } slurp_dir($directory) ],
		[], 'that leaves no file');
}
is($node->safe_psql('postgres', "SELECT probe_disk('$directory/missing')"),
	0, 'a probe that fails is no error');

done_testing();
