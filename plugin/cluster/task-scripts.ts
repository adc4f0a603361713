// Every script gets the same two keys and the same first argument:
//   KEYS[1]  the start of every lease's key, passed as a key so that ioredis adds its keyPrefix
//   KEYS[2]  the task's record, whose format is in docs/cluster.md
//   ARGV[1]  this instance's id

export const TASK_SCRIPTS = {
  /**
   * Writes a record, unless there is one. Two more keys count all tasks and those of the owner.
   * Takes the id, the time, the lifetime, the cap for each count or -1, and the record's fields.
   */
  createTask: {
    numberOfKeys: 4,
    lua: `
if redis.call('EXISTS', KEYS[2]) == 1 then return 'created' end
local now, ttl = tonumber(ARGV[3]), tonumber(ARGV[4])
local function isFull(key, cap)
  return cap ~= '-1' and redis.call('ZCOUNT', key, '(' .. ARGV[3], '+inf') >= tonumber(cap)
end
if isFull(KEYS[4], ARGV[6]) then return 'owner-full' end
if isFull(KEYS[3], ARGV[5]) then return 'full' end
-- This is the first write, so a full Redis refuses the task.
redis.call('HSET', KEYS[2], 'v', '1', 'runner', ARGV[1], unpack(ARGV, 7))
redis.call('PEXPIRE', KEYS[2], ARGV[4])
for i = 3, 4 do
  redis.call('ZREMRANGEBYSCORE', KEYS[i], '-inf', ARGV[3])
  redis.call('ZADD', KEYS[i], now + ttl, ARGV[2])
  if redis.call('PTTL', KEYS[i]) < ttl then redis.call('PEXPIRE', KEYS[i], ARGV[4]) end
end
return 'created'`
  },

  /**
   * Takes the most bytes that the view may have, and the owner, params, tenant and server that the
   * record must have, or none of them. Returns whether this instance has its lease, and for such a
   * record its version, whether its runner has a lease, and the view's size. If that fits, the
   * revision, view and state follow.
   */
  readTask: {
    numberOfKeys: 2,
    lua: `
local hasLease = redis.call('EXISTS', KEYS[1] .. ARGV[1])
if redis.call('TYPE', KEYS[2]).ok ~= 'hash' then return { hasLease } end
local version, owner, pathParams, tenant, server, runner, size = unpack(redis.call(
  'HMGET', KEYS[2], 'v', 'owner', 'params', 'tenant', 'server', 'runner', 'size'))
if version ~= '1' then return { hasLease, version } end
if ARGV[3] then
  local isOurs = not server or ARGV[6] == '' or server == ARGV[6]
  if not isOurs or owner ~= ARGV[3] or pathParams ~= ARGV[4] or tenant ~= ARGV[5] then
    return { hasLease }
  end
end
local runnerHasLease = redis.call('EXISTS', KEYS[1] .. tostring(runner))
local maxSize = tonumber(ARGV[2])
-- The stored size spares Redis the copying of a view that is not sent.
size = tonumber(size) or 0
if size > maxSize then return { hasLease, version, runnerHasLease, size } end
local revision, view, state = unpack(redis.call('HMGET', KEYS[2], 'revision', 'task', 'state'))
size = #(view or '')
if size > maxSize then return { hasLease, version, runnerHasLease, size } end
return { hasLease, version, runnerHasLease, size, revision, view, state }`
  },

  /**
   * Takes the revision that must be stored, a channel, what to publish there, and the new fields.
   * The write and its announcement are one step, so that a crash cannot come between them.
   */
  replaceTask: {
    numberOfKeys: 2,
    lua: `
if redis.call('TYPE', KEYS[2]).ok ~= 'hash' then return 0 end
if redis.call('HMGET', KEYS[2], 'revision')[1] ~= ARGV[2] then return 0 end
-- As in the heartbeat, this first write lets a task go on while Redis is full.
redis.call('PEXPIRE', KEYS[2], math.max(redis.call('PTTL', KEYS[2]), 1))
redis.call('HSET', KEYS[2], unpack(ARGV, 5))
redis.call('PUBLISH', ARGV[3], ARGV[4])
return 1`
  }
}

export type TaskScript = keyof typeof TASK_SCRIPTS
