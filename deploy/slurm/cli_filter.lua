-- Prints gpucast's advice when a job is submitted: one line, and only for a real saving or a likely failure.
-- It changes nothing, never refuses a job, and gives up after 200 ms. It needs curl.
-- With gpucast itself on the PATH, it also reads the configs that the script names, as the user who submits it.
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
local gpucast = "gpucast"

-- The seconds that a submission may be held up, and the part of them that reading its configs may take.
local patience, config_patience = 0.2, 0.1

local passed_on = {
  "account", "array", "comment", "cpus-per-gpu", "cpus-per-task", "exclusive", "gpus", "gpus-per-node", "gpus-per-task", "gres", "job-name",
  "mem", "mem-per-cpu", "mem-per-gpu", "nodes", "ntasks", "ntasks-per-gpu", "ntasks-per-node", "partition", "qos", "signal", "time", "time-min",
}

local function escaped(text)
  return (text:gsub("[^%w]", function(c) return string.format("%%%02X", c:byte()) end))
end

local function quoted(text)
  return "'" .. text:gsub("'", "'\\''") .. "'"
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

local function wrapped(command)
  -- As sbatch spells it, so that it is the same script as in the history.
  return "#!/bin/sh\n# This script was created by sbatch --wrap.\n\n" .. command .. "\n"
end

-- request returns the question's URL and curl's other settings, or nil if the script cannot be had or sent.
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
    path, body = "wrap", setting("data-raw", wrapped(options["wrap"]))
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
  return url, reach .. body .. setting("header", "Content-Type: text/plain")
end

-- config_command returns a shell command that prints the script's config, and gives up after some seconds.
local function config_command(options, seconds)
  -- Root may submit for another user, and must not read files in their name.
  if slurm.json_cli_options(options):find('"uid":', 1, true) then
    return "true"
  end
  local script = options["wrap"] and "printf %s " .. quoted(wrapped(options["wrap"])) or "cat -- " .. quoted(options.argv[1])
  return script .. " | (cd " .. quoted(options["chdir"] or ".") .. " && exec timeout -s KILL " .. seconds .. " " .. gpucast .. " configs -)"
end

local function output_of(command)
  local pipe = assert(io.popen("{ " .. command .. "; } </dev/null 2>/dev/null"))
  local output = pipe:read("*a")
  pipe:close()
  -- Output that was cut off has no newline.
  return output:match("^([^%c]+)\n$")
end

local function uptime()
  return tonumber((first_line("/proc/uptime") or "0"):match("^%S+"))
end

-- curl_command returns a command that runs curl once. The settings go by a file, since others can see a command line.
local function curl_command(settings, seconds)
  local path = os.tmpname()
  local file = assert(io.open(path, "w"))
  file:write(settings)
  file:close()
  return string.format("timeout -s KILL %.2f curl -q --fail --silent --noproxy '*' --config %s", seconds, path), path
end

-- submission is what the second step needs of the first.
local submission = nil

local function advise(options, offset)
  if options["type"] ~= "sbatch" or offset ~= 0 then
    return
  end
  local url, settings = request(options)
  if not url then
    return
  end
  submission = { url = url, settings = settings, read_config = config_command(options, 10) }
  if (options["quiet"] or "0") ~= "0" then
    return
  end
  local began = uptime()
  local config = output_of(config_command(options, config_patience))
  if config then
    settings = settings .. setting("header", "Gpucast-Config: " .. config)
  end
  local curl, path = curl_command(setting("url", url) .. settings, math.max(patience - config_patience, patience - (uptime() - began)))
  local answered, line = pcall(output_of, curl)
  os.remove(path)
  if answered and line then
    io.stderr:write(line:find("^gpucast") and line or "gpucast: " .. line, "\n")
  end
end

-- join tells the server which job the config is for. It goes on in the background, so it holds nothing up.
local function join(job_id)
  local url = submission.url .. "&submitted_as=" .. string.format("%d", job_id)
  local curl, path = curl_command(setting("url", url) .. submission.settings, 10)
  local send = 'printf "Gpucast-Config: %s" "$config" | ' .. curl .. " --header @-"
  os.execute("{ config=$(" .. submission.read_config .. ') && [ -n "$config" ] && ' .. send .. "; rm -f " .. path .. "; } </dev/null >/dev/null 2>&1 &")
end

function slurm_cli_pre_submit(options, offset)
  pcall(advise, options, offset)
  return slurm.SUCCESS
end

function slurm_cli_setup_defaults() return slurm.SUCCESS end

function slurm_cli_post_submit(offset, job_id)
  if submission and offset == 0 then
    pcall(join, job_id)
  end
  return slurm.SUCCESS
end
