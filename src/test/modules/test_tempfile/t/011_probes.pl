
# Copyright (c) 2026, PostgreSQL Global Development Group

# Test what temp_file_compression = auto learns about memory and disks.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use Fcntl;
use File::Basename qw(dirname);
use File::Path qw(make_path);
use POSIX ();
use PostgreSQL::Test::Utils;
use TempFileTest;
use Test::More;

my $node = start_node('', raw_frames_suffice => 1);

# Return the threshold for writing on a system that has these files.
sub memory_with
{
	my (%files) = @_;
	my $root = PostgreSQL::Test::Utils::tempdir;

	foreach my $name (keys %files)
	{
		make_path(dirname("$root/$name"));
		append_to_file("$root/$name", $files{$name});
	}
	return $node->safe_psql('postgres', "SELECT probe_memory('$root')");
}

my $groups = 'sys/fs/cgroup';
my $unit = "$groups/system.slice/pg.service";

# The kernel starts to write at a tenth of its 1000 pages.
my $page = $^O eq 'MSWin32' ? 4096 : POSIX::sysconf(POSIX::_SC_PAGESIZE());
my $vmstat = "nr_free_pages 600\nnr_inactive_file 300\nnr_active_file 100\n"
  . "nr_dirty_threshold 200\nnr_dirty_background_threshold 100\n";
my %machine = (
	'proc/vmstat' => $vmstat,
	'proc/meminfo' => "MemTotal: 900000 kB\nMemAvailable:    500000 kB\n");
my %in_unit = (
	%machine,
	'proc/self/cgroup' => "1:name=systemd:/\n0::/system.slice/pg.service\n",
	"$unit/memory.current" => "50000\n",
	"$unit/memory.stat" =>
	  "anon 9000\nfile 41000\ninactive_file 30000\nactive_file 5000\n");

cmp_ok(memory_with(), '>', 2**45, 'nothing is known');
is(memory_with(%machine), 100 * $page, 'no control groups');
is(memory_with(%machine, 'proc/vmstat' => $vmstat =~ s/threshold 100/threshold 3/r),
	3 * $page, 'a low vm.dirty_background_bytes');
is(memory_with('proc/vmstat' => $vmstat), 100 * $page, 'no meminfo');
is( memory_with(
		%in_unit,
		"$unit/memory.max" => "max\n",
		"$unit/memory.high" => "max\n"),
	100 * $page,
	'a group without limits');
is(memory_with(%in_unit, "$unit/memory.max" => "100000\n"),
	8500, 'cached files do not count against the limit');
is( memory_with(
		%in_unit,
		"$unit/memory.max" => "100000\n",
		"$unit/memory.high" => "80000\n"),
	6500,
	'memory.high');
is(memory_with(%in_unit, "$unit/memory.max" => "900000000\n"),
	100 * $page, 'a limit that the machine cannot fill');
is(memory_with(%in_unit, "$unit/memory.high" => "10000\n"),
	0, 'a group that is over its limit');
is( memory_with(
		%in_unit,
		"$unit/memory.max" => "100000\n",
		"$groups/system.slice/memory.max" => "200000\n",
		"$groups/system.slice/memory.current" => "170000\n"),
	3000,
	'an ancestor that others have filled');
is( memory_with(
		%machine,
		'proc/self/cgroup' => "0::/\n",
		"$groups/memory.max" => "100000\n"),
	10000,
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
	100 * $page,
	'version 1 without a limit');
is(memory_with(%version_1, stat_v1("$groups/memory/docker/1f", 70000)),
	27500, 'version 1, seen from the host');
is(memory_with(%version_1, stat_v1("$groups/memory", 100000)),
	42500, 'version 1, with the group mounted at the top');

my $directory = PostgreSQL::Test::Utils::tempdir;

SKIP:
{
	skip 'the probe needs direct I/O', 2
	  unless $^O eq 'linux'
	  && sysopen(my $file, "$directory.direct", Fcntl::O_DIRECT() | O_WRONLY | O_CREAT);
	unlink("$directory.direct") or die "could not unlink $directory.direct: $!";

	cmp_ok($node->safe_psql('postgres', "SELECT probe_disk('$directory')"),
		'>', 0, 'a disk can be probed');
	is_deeply([ grep { !/^\.\.?$/ } slurp_dir($directory) ],
		[], 'that leaves no file');
}
is($node->safe_psql('postgres', "SELECT probe_disk('$directory/missing')"),
	0, 'a probe that fails is no error');

done_testing();
