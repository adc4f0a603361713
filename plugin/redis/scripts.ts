// Every script gets KEYS[1], the prefix of the lease keys, so that ioredis's own keyPrefix applies to them,
// and ARGV[1] and ARGV[2], this instance's id and the prefix of the inbox channels. docs/cluster.md gives the format.

const PRELUDE = `
local me = ARGV[1]
-- A killed process loses its subscription at once. A frozen or cut-off one loses its lease in time.
local function epochOf(instance)
  return redis.call('PUBSUB', 'NUMSUB', ARGV[2] .. instance)[2] > 0 and redis.call('GET', KEYS[1] .. instance)
end
local function setScope(scope)
  if scope ~= '' then redis.call('HSET', KEYS[2], 'scope', scope) end
end
local function fields(...)
  return redis.call('TYPE', KEYS[2]).ok == 'hash' and redis.call('HMGET', KEYS[2], ...) or {}
end
`

const SOURCES = {
  /** Renews this instance's lease. Returns whether it still had one, then each peer's epoch, or nil if it is gone. */
  beat: `
local answer = { redis.call('EXISTS', KEYS[1] .. me) }
redis.call('SET', KEYS[1] .. me, ARGV[3], 'PX', ARGV[4])
for i = 5, #ARGV do answer[#answer + 1] = epochOf(ARGV[i]) end
return answer`,

  locate: `
local owner, ttl, hasRoom = ARGV[3], ARGV[4], ARGV[5] == '1'
-- Just after an outage, a missing record or home may be about to come back.
local function isSure() return ARGV[6] == '1' and redis.call('EXISTS', KEYS[1] .. me) == 1 end
local version, recordOwner, home, state, scope =
  unpack(fields('v', 'owner', 'home', 'state', 'scope'))
if not version then return { isSure() and 'nowhere' or 'unsure' } end
-- A later release wrote this. It is not this one's to end.
if (tonumber(version) or 0) > 1 then return { 'unsure' } end
if version ~= '1' or recordOwner ~= owner or not home or not state then return { 'nowhere' } end
-- A record of release 0.1 has no scope until a later release adopts it.
if scope and scope ~= ARGV[7] then return { 'nowhere' } end
redis.call('PEXPIRE', KEYS[2], ttl)
if home == me then return { 'here', state } end
if home ~= '' then
  local epoch = epochOf(home)
  if epoch then return { 'peer', home, epoch } end
  if not isSure() then return { 'unsure' } end
end
if not hasRoom then return { 'homeless' } end
redis.call('HSET', KEYS[2], 'home', me)
setScope(ARGV[7])
return { 'adopted', state }`,

  /** Writes the record of a session that lives here. Returns 0 if it does not, or no longer does. */
  save: `
local isNew = ARGV[6] == '1' and redis.call('EXISTS', KEYS[2]) == 0
if not isNew and fields('home')[1] ~= me then return 0 end
redis.call('HSET', KEYS[2], 'v', '1', 'owner', ARGV[3], 'home', me, 'state', ARGV[5])
setScope(ARGV[7])
redis.call('PEXPIRE', KEYS[2], ARGV[4])
return 1`,

  /** Ends a session that lives here, or leaves it to the next instance that is asked for it. Returns 0 if it lives elsewhere. */
  release: `
local home = fields('home')[1]
if home and home ~= me then return 0 end
if ARGV[3] == 'end' then redis.call('DEL', KEYS[2]) elseif home then redis.call('HSET', KEYS[2], 'home', '') end
return 1`
}

export type Script = keyof typeof SOURCES

export const SCRIPTS = Object.fromEntries(Object.entries(SOURCES).map(([name, source]) => [name, { lua: PRELUDE + source, numberOfKeys: 2 }]))
