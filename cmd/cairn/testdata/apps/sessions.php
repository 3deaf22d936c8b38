<?php
// PHP's sessions on phpredis. Each request is a process that runs this file with
// an action and a session id.

set_error_handler(fn($level, $message) => throw new ErrorException($message));
$port = (int) getenv('APP_PORT');

if ($argc > 1) {
    ini_set('session.save_handler', 'redis');
    ini_set('session.save_path', "tcp://127.0.0.1:$port?database=2");
    ini_set('session.gc_maxlifetime', '1440');
    ini_set('redis.session.locking_enabled', '1');
    ini_set('redis.session.lock_retries', '-1');
    ini_set('redis.session.lock_wait_time', '1000');
    [, $action, $id] = $argv;
    session_id($id);
    session_start();
    switch ($action) {
        case 'login':
            $_SESSION = ['user' => "Zoë\r\n\0", 'visits' => 0];
            break;
        case 'visit':
            $visits = $_SESSION['visits'];
            usleep(10000); // Without the lock, concurrent visits would be lost.
            $_SESSION['visits'] = $visits + 1;
            break;
        case 'regenerate':
            session_regenerate_id(true);
            break;
        case 'logout':
            session_destroy();
            break;
    }
    echo serialize([session_id(), $_SESSION]);
    exit;
}

function start(string $action, string $id)
{
    return popen(implode(' ', array_map('escapeshellarg', [PHP_BINARY, __FILE__, $action, $id])), 'r');
}

function finish($request): array
{
    $output = stream_get_contents($request);
    if (pclose($request) !== 0) {
        throw new Exception("the request failed: $output");
    }
    return unserialize($output);
}

function expect($got, $want): void
{
    if ($got !== $want) {
        throw new Exception('got ' . var_export($got, true) . ', want ' . var_export($want, true));
    }
}

$redis = new Redis();
$redis->connect('127.0.0.1', $port);
$redis->select(2);

finish(start('login', 'first'));
array_map('finish', array_map(fn() => start('visit', 'first'), range(1, 8)));
$session = ['user' => "Zoë\r\n\0", 'visits' => 8];
expect($redis->keys('*'), ['PHPREDIS_SESSION:first']);

// A request that changes nothing still moves the deadline.
$redis->expire('PHPREDIS_SESSION:first', 600);
expect(finish(start('read', 'first')), ['first', $session]);
expect($redis->ttl('PHPREDIS_SESSION:first') > 600, true);

[$second] = finish(start('regenerate', 'first'));
expect($redis->keys('*'), ["PHPREDIS_SESSION:$second"]);
expect(finish(start('read', $second)), [$second, $session]);
finish(start('logout', $second));
expect($redis->dbSize(), 0);

finish(start('login', 'idle'));
$redis->pexpire('PHPREDIS_SESSION:idle', 1);
usleep(5000);
expect(finish(start('read', 'idle')), ['idle', []]);

echo "passed\n";
