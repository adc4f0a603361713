// Every script gets the same first key and the same first three arguments:
//   KEYS[1]  the start of every lease's key, passed as a key so that ioredis adds its keyPrefix
//   KEYS[2]  the record, if it is about one, whose format is in docs/cluster.md
//   ARGV[1]  this instance's id
//   ARGV[2]  the start of every inbox channel's name
//   ARGV[3]  the digest of the server's name, or nothing

const LEASES = `
local me = ARGV[1]
-- A killed process loses its subscription at once. A frozen or cut-off one loses its lease later.
local function isAlive(instance)
  local isSubscribed = redis.call('PUBSUB', 'NUMSUB', ARGV[2] .. instance)[2] > 0
  return isSubscribed and redis.call('EXISTS', KEYS[1] .. instance) == 1
end
-- A lease is a hash whose one field is named for the form of its instance's messages. A release
-- with other messages finds no epoch there, so it neither relays to that instance nor replaces it.
local EPOCH = 'epoch-3'
local function epochOf(instance)
  local lease = KEYS[1] .. instance
  local isReadable = isAlive(instance) and redis.call('TYPE', lease).ok == 'hash'
  return isReadable and redis.call('HMGET', lease, EPOCH)[1]
end`

const RECORD = `
local me, server, record = ARGV[1], ARGV[3], KEYS[2]
local function fields(...)
  return redis.call('TYPE', record).ok == 'hash' and redis.call('HMGET', record, ...) or {}
end
local function setScope(pathParams, tenant)
  for name, value in pairs({ params = pathParams, tenant = tenant, server = server }) do
    if value ~= '' then redis.call('HSET', record, name, value) end
  end
end
-- Where another server has a record with this id, this one has a key of its own. Both can need
-- one, since the id of an owner's server is the same for all.
if server ~= '' then
  local ownKey = record .. ':' .. server
  if (fields('server')[1] or server) ~= server or redis.call('EXISTS', ownKey) == 1 then
    record = ownKey
  end
end`

export const SESSION_SCRIPTS = {
  /**
   * Renews this instance's lease. Takes its epoch, the lease's lifetime, whether it counts on
   * having one, and the ids of peers. Returns whether it still had a lease, whether it is
   * subscribed on this server, then each peer's epoch, or nil for one that is gone.
   */
  beat: `${LEASES}
-- A full Redis refuses HSET, except in a script that has already written something.
local hadLease = redis.call('PEXPIRE', KEYS[1] .. me, ARGV[5])
-- An instance that has lost its lease gets none until it knows that its sessions may have moved.
if hadLease == 1 or ARGV[6] == '0' then
  redis.call('HSET', KEYS[1] .. me, EPOCH, ARGV[4])
  redis.call('PEXPIRE', KEYS[1] .. me, ARGV[5])
end
local reply = { hadLease, redis.call('PUBSUB', 'NUMSUB', ARGV[2] .. me)[2] }
for i = 7, #ARGV do reply[#reply + 1] = epochOf(ARGV[i]) end
return reply`,

  /** Finds a session's home, and makes this instance the home if there is none. */
  locate: `${LEASES}${RECORD}
local owner, pathParams, tenant, ttl, hasRoom, arePeersBack = unpack(ARGV, 4)
-- Just after an outage, a missing record or home may be about to come back.
local function isSure() return arePeersBack == '1' and redis.call('EXISTS', KEYS[1] .. me) == 1 end
local version, itsOwner, home, state, itsParams, itsTenant =
  unpack(fields('v', 'owner', 'home', 'state', 'params', 'tenant'))
if not version then return { isSure() and 'missing' or 'unsure' } end
-- A later release wrote this record and may still serve it, so the session must not count as ended.
if (tonumber(version) or 0) > 1 then return { 'unsure' } end
if version ~= '1' or itsOwner ~= owner or not home or not state then return { 'nowhere' } end
-- An older record may lack these fields. It gets them when it is adopted.
if itsParams and itsParams ~= pathParams then return { 'nowhere' } end
if itsTenant and itsTenant ~= tenant then return { 'nowhere' } end
redis.call('PEXPIRE', record, ttl)
if home == me then return { 'here', state } end
if home ~= '' then
  local epoch = epochOf(home)
  if epoch then return { 'peer', home, epoch } end
  if isAlive(home) or not isSure() then return { 'unsure' } end
end
if hasRoom == '0' then return { 'homeless' } end
redis.call('HSET', record, 'home', me)
setScope(pathParams, tenant)
return { 'adopted', state }`,

  /** Writes the record of a session that lives here. */
  save: `${RECORD}
local owner, pathParams, tenant, ttl, state, creation = unpack(ARGV, 4)
if redis.call('EXISTS', record) == 1 then
  if fields('home')[1] ~= me then return 'moved' end
  -- As in the heartbeat, this first write lets a session go on while Redis is full.
  redis.call('PEXPIRE', record, ttl)
elseif creation == 'never' then
  return 'missing'
elseif creation == 'if-leased' and redis.call('EXISTS', KEYS[1] .. me) == 0 then
  return 'unsure'
end
redis.call('HSET', record, 'v', '1', 'owner', owner, 'home', me, 'state', state)
setScope(pathParams, tenant)
redis.call('PEXPIRE', record, ttl)
return 'saved'`,

  /**
   * Ends a session that lives here, or leaves it to the next instance that is asked for it.
   * Returns 0 if it lives elsewhere.
   */
  release: `${RECORD}
local home = fields('home')[1]
if home and home ~= me then return 0 end
if ARGV[4] == 'end' then
  redis.call('DEL', record)
elseif home then
  redis.call('HSET', record, 'home', '')
end
return 1`,

  /**
   * Deletes the records of an owner in one step of a scan. KEYS[2] is the start of every record's
   * key. Takes the cursor, the owner, and the tenant and server, which may be empty. Returns the
   * next cursor.
   */
  purge: `
local pattern = KEYS[2]:gsub('%p', '\\\\%0') .. '*'
local step = redis.call('SCAN', ARGV[4], 'MATCH', pattern, 'COUNT', 500, 'TYPE', 'hash')
for _, key in ipairs(step[2]) do
  local owner, tenant, name = unpack(redis.call('HMGET', key, 'owner', 'tenant', 'server'))
  local isOurs = ARGV[7] == '' or not name or name == ARGV[7]
  if isOurs and owner == ARGV[5] and (ARGV[6] == '' or tenant == ARGV[6]) then
    redis.call('DEL', key)
  end
end
return step[1]`
}
