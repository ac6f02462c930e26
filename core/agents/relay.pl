# relay.py again, for Linux with a perl: that starts in a quarter of Python's time, and a tool call starts three.
# It loads no module, so AF_UNIX, SOCK_STREAM and SHUT_WR are each written as the 1 that they are.
$SIG{PIPE} = 'IGNORE';
undef $/;
my $message = <STDIN>;
socket(my $run, 1, 1, 0) or exit;
# With -T no variable can load code, and an argument counts only once it has been matched.
my ($path) = $ARGV[0] =~ /(.*)/s;
connect($run, pack('S Z*', 1, $path)) or exit;
while (length $message) {
    my $sent = syswrite($run, $message) or exit;
    substr($message, 0, $sent, '');
}
shutdown($run, 1);
print scalar <$run>;
