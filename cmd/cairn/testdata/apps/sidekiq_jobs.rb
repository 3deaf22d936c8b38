# Jobs on a Sidekiq process, which loads this same file.
ENV['REDIS_URL'] = "redis://127.0.0.1:#{ENV.fetch('APP_PORT')}/0"

require 'sidekiq'
require 'sidekiq/api'

Redis.silence_deprecations = true
Sidekiq.logger.level = :error
Sidekiq.options[:poll_interval_average] = 0.1

class Record
  include Sidekiq::Worker

  def perform(list, value)
    Sidekiq.redis { |redis| redis.rpush(list, value) }
  end
end

class Flaky
  include Sidekiq::Worker
  sidekiq_retry_in { 3600 }

  def perform(name)
    raise "#{name} failed" if Sidekiq.redis { |redis| redis.incr("attempts:#{name}") } == 1

    Record.perform_async('recovered', name)
  end
end

def recorded(list)
  Sidekiq.redis { |redis| redis.lrange(list, 0, -1) }
end

def await(want)
  deadline = Time.now + 60
  until (got = yield) == want
    raise "got #{got.inspect}, want #{want.inspect}" if Time.now > deadline

    sleep 0.02
  end
end

def check
  await([*1..200]) { recorded('bulk').map(&:to_i).sort }
  await(['urgent']) { recorded('other queue') }

  await(1) { Sidekiq::RetrySet.new.size }
  await(['doomed failed']) { Sidekiq::DeadSet.new.map { |job| job['error_message'] } }
  Sidekiq::RetrySet.new.retry_all
  await(['lucky']) { recorded('recovered') }

  await(['soon']) { recorded('scheduled') }
  await([%w[scheduled tomorrow]]) { Sidekiq::ScheduledSet.new.map(&:args) }
  await([5]) { Sidekiq::ProcessSet.new.map { |process| process['concurrency'] } }
end

unless Sidekiq.server?
  Sidekiq::Client.push_bulk('class' => Record, 'args' => (1..200).map { |n| ['bulk', n] })
  Record.set(queue: 'critical').perform_async('other queue', 'urgent')
  Record.perform_in(0.5, 'scheduled', 'soon')
  Record.perform_in(86_400, 'scheduled', 'tomorrow')
  Flaky.perform_async('lucky')
  Flaky.set(retry: 0).perform_async('doomed')
  await(202) { Sidekiq::Queue.new.size }

  worker = spawn('sidekiq', '-r', File.expand_path(__FILE__), '-c', '5', '-q', 'critical', '-q', 'default', '-e', 'production')
  begin
    check
  ensure
    Process.kill('TERM', worker)
    Process.wait(worker)
  end
  await([206, 2, 0, 0]) { Sidekiq::Stats.new.then { |s| [s.processed, s.failed, s.enqueued, s.processes_size] } }
  puts 'passed'
end
