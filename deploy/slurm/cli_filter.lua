-- Prints gpucast's advice when a job is submitted: one line, and only for a real saving or a likely failure.
-- It changes nothing, never refuses a job, and gives up after 200 ms. It needs curl.
--
-- Put it beside slurm.conf on the login nodes, and set CliFilterPlugins=lua.

-- The script is sent as it is, secrets and all, so it goes only where nobody else can be listening: to a Unix
-- socket in a folder of the server's own, or to an https:// address. Any local user could take a loopback port.
local server = "unix:/run/gpucast/api.sock"
-- These two are for https://, and either may be absent. Every user can read the first, so it must hold the token that is only for advice.
local token_file = os.getenv("GPUCAST_SERVER_TOKEN_FILE") or "/etc/gpucast/advice.token"
local authority_file = os.getenv("GPUCAST_SERVER_TLS_CA") or "/etc/gpucast/ca.pem"
-- Set it if the server has several clusters.
local cluster = ""

local passed_on = {
  "account", "array", "comment", "cpus-per-gpu", "cpus-per-task", "exclusive", "gpus", "gpus-per-node", "gpus-per-task", "gres", "job-name",
  "mem", "mem-per-cpu", "mem-per-gpu", "nodes", "ntasks", "ntasks-per-gpu", "ntasks-per-node", "partition", "qos", "signal", "time", "time-min",
}

local function escaped(text)
  return (text:gsub("[^%w]", function(c) return string.format("%%%02X", c:byte()) end))
end

local function setting(name, value)
  local spelled = { ["\\"] = "\\\\", ['"'] = '\\"', ["\n"] = "\\n", ["\r"] = "\\r" }
  return string.format('%s = "%s"\n', name, (value:gsub('[\\"\n\r]', spelled)))
end

local function first_line(path)
  local file = io.open(path)
  if not file then
    return nil
  end
  local line = file:read("*l")
  file:close()
  return line
end

-- connection returns the start of a server's URLs and curl's settings for reaching it, or nil if it is not safe to send to.
local function connection(address)
  local socket = address:match("^unix:(.+)")
  if socket then
    -- The kernel tells the server who is asking, so there is no token.
    return "http://localhost", setting("unix-socket", socket)
  end
  if not address:find("^https://") then
    return nil
  end
  local token, settings = first_line(token_file), ""
  if token then
    settings = settings .. setting("header", "Authorization: Bearer " .. token)
  end
  if first_line(authority_file) then
    settings = settings .. setting("cacert", authority_file)
  end
  return (address:gsub("/$", "")), settings
end

-- request returns curl's settings, or nil if the script cannot be had or sent.
local function request(options)
  -- A user may have set this for gpucast's own commands, to an address that will not do here.
  local base, reach = connection(os.getenv("GPUCAST_SERVER") or "")
  if not base then
    base, reach = connection(server)
  end
  if not base then
    return nil
  end
  local path, body = options.argv[1], nil
  if options["wrap"] then
    -- As sbatch spells it, so that it is the same script as in the history.
    path, body = "wrap", setting("data-raw", "#!/bin/sh\n# This script was created by sbatch --wrap.\n\n" .. options["wrap"] .. "\n")
  elseif path and not path:find("^/dev/") and not path:find("^/proc/") then
    body = setting("data-binary", "@" .. path)
  else
    return nil
  end
  local url = base .. "/v1/advice?cluster=" .. escaped(cluster) .. "&user=" .. escaped(os.getenv("USER") or os.getenv("LOGNAME") or "")
    .. "&file_name=" .. escaped(path:match("[^/]*$"))
  -- An option that was not given has a made-up value, and only this list tells them apart.
  local given = slurm.json_cli_options(options)
  for _, name in ipairs(passed_on) do
    if options[name] and given:find('"' .. name .. '":', 1, true) then
      -- The server splits an option as it would a directive, so whatever is special there gets a backslash.
      url = url .. "&options=" .. escaped("--" .. name .. "=" .. options[name]:gsub("[\\'\"# ]", "\\%0"))
    end
  end
  return reach .. setting("url", url) .. body .. setting("header", "Content-Type: text/plain")
end

local function ask(settings_file, settings)
  local file = assert(io.open(settings_file, "w"))
  file:write(settings)
  file:close()
  -- The user's text is all in the file, so none of it reaches the shell.
  local curl = assert(io.popen("exec timeout -s KILL 0.2 curl -q --fail --silent --noproxy '*' --config " .. settings_file .. " </dev/null 2>/dev/null"))
  local answer = curl:read("*a")
  curl:close()
  -- An answer that was cut off has no newline.
  local line = answer:match("^([^%c]+)\n$")
  if line then
    io.stderr:write(line:find("^gpucast") and line or "gpucast: " .. line, "\n")
  end
end

local function advise(options, offset)
  local settings = options["type"] == "sbatch" and offset == 0 and (options["quiet"] or "0") == "0" and request(options)
  if settings then
    local settings_file = os.tmpname()
    pcall(ask, settings_file, settings)
    os.remove(settings_file)
  end
end

function slurm_cli_pre_submit(options, offset)
  pcall(advise, options, offset)
  return slurm.SUCCESS
end

function slurm_cli_setup_defaults() return slurm.SUCCESS end

function slurm_cli_post_submit() return slurm.SUCCESS end
