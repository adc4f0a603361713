// These take the same first keys and arguments as the scripts for sessions. KEYS[2] is the task's
// record, whose format is in docs/cluster.md.

export const TASK_SCRIPTS = {
  /**
   * Writes a record, unless there is one. Two more keys count all tasks and those of the owner, and
   * a cap of -1 is none. The record's fields come last.
   */
  createTask: `
local id, now, ttl, max, maxPerOwner = unpack(ARGV, 4)
if redis.call('EXISTS', KEYS[2]) == 1 then return 'created' end
local function isFull(key, cap)
  return cap ~= '-1' and redis.call('ZCOUNT', key, '(' .. now, '+inf') >= tonumber(cap)
end
if isFull(KEYS[4], maxPerOwner) then return 'owner-full' end
if isFull(KEYS[3], max) then return 'full' end
-- This is the first write, so a full Redis refuses the task.
redis.call('HSET', KEYS[2], 'v', '1', 'runner', ARGV[1], unpack(ARGV, 9))
if ARGV[3] ~= '' then redis.call('HSET', KEYS[2], 'server', ARGV[3]) end
redis.call('PEXPIRE', KEYS[2], ttl)
for i = 3, 4 do
  redis.call('ZREMRANGEBYSCORE', KEYS[i], '-inf', now)
  redis.call('ZADD', KEYS[i], now + ttl, id)
  if redis.call('PTTL', KEYS[i]) < tonumber(ttl) then redis.call('PEXPIRE', KEYS[i], ttl) end
end
return 'created'`,

  /**
   * Takes the most bytes that the view may have, and the owner, params and tenant that the record
   * must have, or none of them. Its reply is a `ReadReply`.
   */
  readTask: `
local hasLease = redis.call('EXISTS', KEYS[1] .. ARGV[1])
if redis.call('TYPE', KEYS[2]).ok ~= 'hash' then return { hasLease } end
local version, owner, pathParams, tenant, server, runner = unpack(redis.call(
  'HMGET', KEYS[2], 'v', 'owner', 'params', 'tenant', 'server', 'runner'))
if version ~= '1' then return { hasLease, version } end
local isOurs = not server or ARGV[3] == '' or server == ARGV[3]
local isCallers = owner == ARGV[5] and pathParams == ARGV[6] and tenant == ARGV[7]
if ARGV[5] and not (isOurs and isCallers) then return { hasLease } end
local revision, view, state = unpack(redis.call('HMGET', KEYS[2], 'revision', 'task', 'state'))
if #(view or '') > tonumber(ARGV[4]) then return { hasLease, 'too-large' } end
local runnerHasLease = redis.call('EXISTS', KEYS[1] .. tostring(runner))
return { hasLease, version, runnerHasLease, revision, view, state }`,

  /**
   * Takes the revision that must be stored, a channel, what to publish there, and the new fields.
   * The write and its announcement are one step, so that a crash cannot come between them.
   */
  replaceTask: `
if redis.call('TYPE', KEYS[2]).ok ~= 'hash' then return 0 end
if redis.call('HMGET', KEYS[2], 'revision')[1] ~= ARGV[4] then return 0 end
-- As in the heartbeat, this first write lets a task go on while Redis is full.
redis.call('PEXPIRE', KEYS[2], math.max(redis.call('PTTL', KEYS[2]), 1))
redis.call('HSET', KEYS[2], unpack(ARGV, 7))
redis.call('PUBLISH', ARGV[5], ARGV[6])
return 1`
}
