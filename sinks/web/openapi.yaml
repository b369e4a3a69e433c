openapi: 3.1.0
info:
  title: gpucast
  version: "1"
  description: |
    The latest forecasts, sizings and placements, and advice on jobs that have not been submitted.
    Later releases may add properties. What is unknown is null or left out, never zero.
    The whole history is in ClickHouse; this API holds the latest jobs only.
servers:
  - url: http://127.0.0.1:8080
security:
  - {}
  - token: []
  - password: []

paths:
  /v1/advice:
    post:
      operationId: advise
      summary: Size a job that has not been submitted
      description: |
        The job enters neither history nor demand. The script is never run, and its secrets and its user's name
        are taken out before it leaves the server. This is the only operation that the advice token may call.
        Reasons are given only to an admin, or to a caller who is proven to be the job's user.
      parameters:
        - name: question
          in: query
          description: Only with a text/plain body. Any field of a Question but the script; repeat a list's name for each item.
          style: form
          explode: true
          schema: {$ref: "#/components/schemas/Question"}
      requestBody:
        description: At most 1 MiB.
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Question"}
          text/plain:
            schema: {description: "The batch script, or a pod's manifest.", type: string}
      responses:
        "200":
          description: The advice. A text/plain body is answered in kind, unless Accept names another type.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Advice"
                required: [cluster, headline]
                properties:
                  cluster: {type: string}
                  parts:
                    description: Each part, where the script or manifest has several. The fields beside this are those of the first with a GPU, or else the first, but `edits` and `warnings` are of all.
                    type: array
                    items: {$ref: "#/components/schemas/Advice"}
                  headline: {description: "One line for a real saving or a likely failure, or empty.", type: string}
            text/plain:
              schema: {description: "The headline and a newline, or nothing.", type: string, pattern: "^([^\\n]+\\n)?$"}
            application/x-protobuf:
              schema: {description: "Two gpucast.v1.Record messages, each after its length as a varint: the Query as it was understood, and the Reply."}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "413": {$ref: "#/components/responses/Invalid"}
        "429": {$ref: "#/components/responses/TooOften"}
        "503": {$ref: "#/components/responses/Unanswered"}
        "504": {$ref: "#/components/responses/Unanswered"}

  /v1/forecasts:
    get:
      operationId: listForecasts
      summary: The latest forecast of each series
      parameters:
        - $ref: "#/components/parameters/cluster"
        - {name: partition, in: query, description: "An empty value selects the whole cluster's series.", schema: {type: string}}
        - {name: metric, in: query, schema: {enum: [requested_gpus, requested_cpus, busy_gpus, vram_bytes]}}
        - {name: step, in: query, description: Only live clusters have forecasts in steps of 5 minutes., schema: {enum: [1h, 5m], default: 1h}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: By cluster, partition and metric.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                properties:
                  items: {items: {$ref: ../../schemas/public/forecast.v1.json}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/TooOften"}

  /v1/jobs:
    get:
      operationId: listJobs
      summary: Attempts, each with its sizing and placement
      parameters: &job-filters
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/partition"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/phase"
        - $ref: "#/components/parameters/q"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: The latest submission first.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                properties:
                  items: {items: {$ref: "#/components/schemas/Job"}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/TooOften"}

  /v1/jobs/{id}:
    get:
      operationId: getJob
      summary: One job's story
      parameters:
        - {name: id, in: path, required: true, description: "The id that users see, the scheduler's own, an array's or an attempt's.", schema: {type: string}}
        - $ref: "#/components/parameters/cluster"
      responses:
        "200":
          description: Its latest 1,000 attempts, the earliest first.
          content:
            application/json:
              schema:
                type: object
                required: [attempts]
                properties:
                  attempts:
                    type: array
                    minItems: 1
                    items:
                      $ref: "#/components/schemas/Job"
                      required: [warnings]
                      properties:
                        warnings: {type: array, items: {$ref: ../../schemas/public/warning.v1.json}}
            application/x-protobuf:
              schema: {description: "gpucast.v1.Record messages, each after its length as a varint: an Attempt, then its Sizing, Placement and Warnings, and so on."}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/TooOften"}

  /v1/sizings:
    get:
      operationId: listSizings
      summary: The sizings of the selected attempts
      parameters: *job-filters
      responses:
        "200":
          description: The latest submission first.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                properties:
                  items: {items: {$ref: "#/components/schemas/Sizing"}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/TooOften"}

  /v1/placements:
    get:
      operationId: listPlacements
      summary: The latest placements of the selected attempts
      parameters:
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/partition"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/phase"
        - $ref: "#/components/parameters/q"
        - {name: verdict, in: query, schema: {enum: [placed, wait, never_fits, no_inventory]}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: The latest submission first. Do not follow one after it expires.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                properties:
                  items: {items: {$ref: ../../schemas/public/placement.v1.json}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/TooOften"}

  /v1/warnings:
    get:
      operationId: listWarnings
      summary: Trouble ahead, and waste
      parameters:
        - $ref: "#/components/parameters/cluster"
        - {name: open, in: query, description: "Only those that are open, or only those that have cleared.", schema: {type: boolean}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: By id.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                properties:
                  items: {items: {$ref: ../../schemas/public/warning.v1.json}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/TooOften"}

  /v1/costs:
    get:
      operationId: getCosts
      summary: What the jobs that ended in a period held, left unused and cost
      parameters:
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/partition"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - {name: by, in: query, schema: {enum: [user, account, workload], default: user}}
      responses:
        "200":
          description: The items have the worst first.
          content:
            application/json:
              schema:
                type: object
                required: [currency, total, items]
                properties:
                  currency: {type: string}
                  total: {$ref: "#/components/schemas/Totals"}
                  items: {type: array, items: {$ref: "#/components/schemas/Totals"}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/TooOften"}

  /v1/savings:
    get:
      operationId: getSavings
      summary: What following the advice saved, among the jobs that ended in a period
      parameters:
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/partition"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
      responses:
        "200":
          description: The figures of the Savings page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Savings"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/TooOften"}

  /v1/results:
    get:
      operationId: listResults
      summary: The jobs that ended in a period, as records. For admins.
      parameters:
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/partition"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: Each job's latest Attempt, Sizing and Placement, each after its length as a varint.
          headers:
            Gpucast-Next-Cursor: {description: Set if there is another page., schema: {type: string}}
          content:
            application/x-protobuf: {}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/TooOften"}

  /v1/nodes:
    get:
      operationId: listNodes
      summary: Nodes and their GPUs
      parameters:
        - $ref: "#/components/parameters/cluster"
        - $ref: "#/components/parameters/partition"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: By cluster and name.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Page"
                properties:
                  items: {items: {$ref: "#/components/schemas/Node"}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/TooOften"}

  /v1/status:
    get:
      operationId: getStatus
      summary: The clusters, and what is not working
      responses:
        "200":
          description: The server's status.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Status"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/TooOften"}

  /v1/samples:
    post:
      operationId: postSamples
      summary: Give a pilot the records of a node's agent
      description: Only for the token of `--web-agent-token-file`. It answers once they are stored. A record that is sent again counts once.
      requestBody:
        required: true
        content:
          application/x-protobuf:
            schema: {description: "Records, each after its length as a varint.", type: string}
      responses:
        "200":
          description: How many were stored, and how many were not valid.
          content:
            application/json:
              schema:
                type: object
                required: [stored, rejected]
                properties:
                  stored: {type: integer}
                  rejected: {type: integer}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/TooOften"}
        "503": {$ref: "#/components/responses/Unanswered"}

  /v1/users/{user}:
    delete:
      operationId: eraseUser
      summary: Erase a user's history and scripts
      description: Only for admins. It answers once the cluster stage has done it.
      parameters:
        - {name: user, in: path, required: true, description: A login name or a pseudonym., schema: {type: string}}
        - $ref: "#/components/parameters/cluster"
      responses:
        "200":
          description: Where the user was erased.
          content:
            application/json:
              schema:
                type: object
                required: [user, clusters]
                properties:
                  user: {description: As results spelt it., type: string}
                  clusters: {$ref: "#/components/schemas/Texts"}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/Missing"}
        "429": {$ref: "#/components/responses/TooOften"}
        "503": {$ref: "#/components/responses/Unanswered"}
        "504": {$ref: "#/components/responses/Unanswered"}

  /v1/openapi.yaml:
    get:
      operationId: getOpenAPI
      summary: This file
      responses:
        "200":
          description: This file. The schemas that it refers to are served too.
          content:
            application/yaml:
              schema: {type: string}
        "401": {$ref: "#/components/responses/Unknown"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "429": {$ref: "#/components/responses/TooOften"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "The admins' token, or the advice token."}
    password: {type: http, scheme: basic, description: "The same token as the password, with any user name."}

  parameters:
    cluster: {name: cluster, in: query, description: The default is every cluster., schema: {type: string}}
    partition: {name: partition, in: query, schema: {type: string}}
    user: {name: user, in: query, description: A pseudonym or a login name. Only admins may give another's login name. A researcher gets only their own jobs., schema: {type: string}}
    phase: {name: phase, in: query, description: '"ended" takes in "final".', schema: {enum: [held, pending, running, ended]}}
    q: {name: q, in: query, description: "Part of the job's id, name, account or published user, in any case.", schema: {type: string}}
    from: {name: from, in: query, description: Only jobs that ended then or later., schema: {type: string, format: date-time}}
    to: {name: to, in: query, description: Only jobs that ended before then., schema: {type: string, format: date-time}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    cursor: {name: cursor, in: query, description: The next_cursor of the page before., schema: {type: string}}

  responses:
    Invalid:
      description: The request is wrong or too large. An unknown parameter or field is an error.
      content: &error
        application/json:
          schema: {type: object, required: [error], properties: {error: {description: The cause., type: string, minLength: 1}}}
        text/plain:
          schema: {description: "The cause, for a caller of /v1/advice that wants text.", type: string}
    Unknown: {description: The token is missing or wrong., content: *error}
    Forbidden: {description: The caller may not do this., content: *error}
    Missing: {description: There is no such cluster or job., content: *error}
    TooOften:
      description: The caller is over its rate.
      headers:
        Retry-After: {description: Seconds to wait., schema: {type: integer}}
      content: *error
    Unanswered: {description: "The cluster stage could not be reached, or did not answer in time.", content: *error}

  schemas:
    Totals:
      description: A figure that was not measured, or has no price, is null.
      type: object
      required: [jobs]
      properties:
        user: {type: string}
        account: {type: string}
        workload: {type: string}
        jobs: {type: integer}
        gpu_hours: {type: [number, "null"]}
        idle_gpu_hours: {type: [number, "null"]}
        cost: {type: [number, "null"]}
        wasted_cost: {type: [number, "null"]}
        cpu_hours: {type: [number, "null"]}
        idle_cpu_hours: {type: [number, "null"]}
        unused_ram_gib_hours: {type: [number, "null"]}
        unused_vram_gib_hours: {type: [number, "null"]}
        gpu_energy_kwh: {type: [number, "null"]}
    Hours:
      type: object
      properties: {ram_gib_hours: {type: number}, cpu_hours: {type: number}, gpu_hours: {type: number}}
    Savings:
      type: object
      properties:
        currency: {type: string}
        advised: {description: "Jobs whose workload had been advised to ask for less, or that an adapter cut.", type: integer}
        held_from: {description: "Set if jobs that ended in the period have been dropped from memory. None that ended after this has.", type: [string, "null"], format: date-time}
        by_hand: {type: integer}
        by_adapter: {type: integer}
        freed: {$ref: "#/components/schemas/Hours"}
        freed_cost: {type: [number, "null"]}
        killed: {description: Jobs that died of a lowered limit., type: integer}
        killed_cost: {type: [number, "null"]}
        would_free: {$ref: "#/components/schemas/Hours"}
        would_kill: {type: integer}
        waits:
          type: object
          properties: {jobs: {type: integer}, log2_error: {type: [number, "null"]}, within_p90: {type: [number, "null"]}}
        forecasts:
          description: Mean errors 1 to 24 hours ahead.
          type: array
          items:
            type: object
            properties: {cluster: {type: string}, partition: {type: string}, metric: {type: string}, error: {type: number}, last_value_error: {type: number}, in_band: {type: number}}
    Wait:
      type: object
      required: [partition, p50_s, p90_s]
      properties:
        partition: {type: string}
        gpu_model: {description: Set where it differs from the job's own., type: string}
        time_limit_s: {description: Set where it differs from the job's own., type: integer}
        p50_s: {type: integer}
        p90_s: {type: integer}
    Texts: {type: array, items: {type: string}}
    Time: {type: [string, "null"], format: date-time}
    Whole: {type: [integer, "null"], minimum: 0}
    Amount: {type: [number, "null"], minimum: 0}
    Share: {type: [number, "null"], minimum: 0, maximum: 1}

    Page:
      type: object
      required: [items, next_cursor]
      properties:
        items: {type: array, maxItems: 1000}
        next_cursor: {description: Null on the last page., type: [string, "null"]}

    Question:
      description: It needs a script, a script_hash or a name. Options override the script's directives, and the other fields override both.
      type: object
      additionalProperties: false
      properties:
        cluster: {description: "The default is that of the user's latest job, or else the one with the latest result.", type: string}
        user: {description: A login name. The default is the caller who has signed on., type: string}
        script: {description: "A batch script, a manifest, or a pod's command.", type: string}
        script_hash: {description: Stands for a script that is left out., type: string}
        file_name: {description: "Names a job that nothing else names, as sbatch does.", type: string}
        options: {description: "sbatch's options, such as --mem=16G.", $ref: "#/components/schemas/Texts"}
        syntax: {description: "That of the lines to paste. The default is pod for a manifest, and otherwise sbatch.", enum: [sbatch, pod]}
        name: {type: string}
        partition: {type: string}
        account: {type: string}
        qos: {type: string}
        nodes: {type: integer, minimum: 1}
        cpus: {description: Over all nodes., type: number, minimum: 0}
        gpus: {description: Over all nodes., type: integer, minimum: 0}
        gpu_share: {description: Of each GPU., type: number, minimum: 0.001, maximum: 1}
        gpu_models: {$ref: "#/components/schemas/Texts"}
        gpu_capacity_bytes: {description: Per GPU., type: integer, minimum: 1}
        mem_request_bytes: {description: Per node., type: integer, minimum: 1}
        time_limit_s: {type: integer, minimum: 0}
        tasks: {description: Over all nodes., type: integer, minimum: 1}
        mem_basis: {description: "What the job's own option for RAM counts by.", enum: [node, cpu, gpu]}
        mem_whole_node: {description: As with --mem=0., type: boolean}
        exclusive: {type: boolean}
        array_range: {description: As --array spells it., type: string}
        part: {description: "Which component of a heterogeneous job it is, from 0.", type: integer, minimum: 0}
        workload_key: {description: Tells apart different work under one script or name., type: string}
        config:
          description: "What `gpucast configs` prints. The server opens no file. Beside a script that is sent as text, it goes in the header Gpucast-Config."
          type: object
          additionalProperties: false
          properties:
            files: {$ref: "#/components/schemas/Texts"}
            settings: {type: object, additionalProperties: {type: string}}
        config_text: {description: "In place of `config`: the text of the YAML, JSON or TOML file that the script names.", type: string}
        config_hash: {description: Stands for a config that a job has run with., type: string}
        submitted_as: {description: "The id that the job has just been given. Its config is joined to it. Only its owner or an admin may give this.", type: string}
        fields_only: {description: "The fields are the whole request, so the script's directives are not read.", type: boolean}
        coverage: {description: "In place of the server's --coverage.", type: number, minimum: 0.5, maximum: 0.999}
        headroom: {description: "In place of the server's --headroom.", type: number, minimum: 0, maximum: 4}
        recommend_time: {description: "In place of the server's --recommend-time.", type: boolean}

    Confidence:
      description: How far the evidence goes. Where it is unknown, the estimate and the bound are only guesses. It is empty in what release 0.1 stored.
      enum: [measured, inferred, unknown, ""]

    Advice:
      type: object
      required: [name, request, confidence, mem, vram, run_time, cpus, gpu_busy, gpu, options, lines, edits, unchanged, misfits, warnings, remedies, wait, other_waits]
      properties:
        user: {type: string}
        name: {type: string}
        part: {description: "Names the component or template, where there are several.", type: string}
        request:
          description: What it asks for, as that was read.
          type: object
          required: [nodes, cpus, gpus, mem_bytes, time_limit_s]
          properties:
            pods: {description: "How many are made from a manifest's template. The rest is then that of each.", type: integer}
            nodes: {$ref: "#/components/schemas/Whole"}
            cpus: {$ref: "#/components/schemas/Amount"}
            gpus: {$ref: "#/components/schemas/Whole"}
            mem_bytes: {description: Per node., $ref: "#/components/schemas/Whole"}
            mem_basis: {enum: [node, cpu, gpu]}
            mem_whole_node: {type: boolean}
            exclusive: {type: boolean}
            time_limit_s: {$ref: "#/components/schemas/Whole"}
        confidence: {description: "The lowest behind the changes, or that of RAM where there are none.", $ref: "#/components/schemas/Confidence"}
        mem: {description: RAM per node., $ref: "#/components/schemas/Memory"}
        vram: {description: VRAM per GPU., $ref: "#/components/schemas/Memory"}
        run_time:
          type: [object, "null"]
          required: [estimate_s, bound_s, route, reasons]
          properties:
            estimate_s: {type: integer}
            bound_s: {type: integer}
            recommended_s: {type: integer}
            request_s: {type: integer}
            route: {type: string}
            confidence: {$ref: "#/components/schemas/Confidence"}
            reasons: {type: [array, "null"], items: {type: string}}
        cpus:
          description: The CPUs that it keeps busy, over all nodes.
          type: [object, "null"]
          required: [estimate, bound, route, reasons]
          properties:
            estimate: {type: number}
            bound: {type: number}
            recommended: {type: integer}
            request: {type: number}
            route: {type: string}
            confidence: {$ref: "#/components/schemas/Confidence"}
            reasons: {type: [array, "null"], items: {type: string}}
        gpu_busy: {description: The expected mean utilisation., $ref: "#/components/schemas/Share"}
        gpu:
          description: The smallest GPU or MIG slice that holds the recommended VRAM.
          type: [object, "null"]
          required: [model, capacity_bytes, mig, in_cluster]
          properties:
            model: {type: string}
            capacity_bytes: {type: integer}
            mig: {type: boolean}
            in_cluster: {type: boolean}
        options: {description: "sbatch's options to change; none where the request should be left alone.", $ref: "#/components/schemas/Texts"}
        lines: {description: Lines to paste., $ref: "#/components/schemas/Texts"}
        edits:
          description: The changes, in the lines of the script or manifest that was sent.
          type: array
          items:
            type: object
            required: [action, line, new]
            properties:
              part: {type: string}
              container: {type: string}
              action: {enum: [replace, add]}
              line: {description: "From 1, in the text as it was sent. The new lines replace it, or go after it; 0 is the top.", type: integer, minimum: 0}
              old: {type: string}
              new: {$ref: "#/components/schemas/Texts"}
        unchanged: {description: Why a recommendation is not among the changes., $ref: "#/components/schemas/Texts"}
        misfits: {description: Why the job cannot run on the cluster., $ref: "#/components/schemas/Texts"}
        wait: {description: "How long the job would wait if it were submitted now. It is given only in the answer to a question.", oneOf: [{type: "null"}, {$ref: "#/components/schemas/Wait"}]}
        other_waits: {description: "Other partitions, GPUs or a shorter limit that would suit it too.", type: array, items: {$ref: "#/components/schemas/Wait"}}
        remedies: {description: The smallest changes that would make it fit its GPUs. Any one is enough., $ref: "#/components/schemas/Texts"}
        warnings: {description: "Why the job may fail or be refused as it is, misfits first.", $ref: "#/components/schemas/Texts"}

    Memory:
      type: [object, "null"]
      required: [estimate_bytes, bound_bytes, route, reasons]
      properties:
        estimate_bytes: {type: integer}
        bound_bytes: {type: integer}
        recommended_bytes: {description: "It may be above the request, and equals one that is right. It is left out for want of evidence.", type: integer}
        request_bytes: {description: "The request, or the card's capacity.", type: integer}
        route: {description: Which evidence was used., type: string}
        confidence: {$ref: "#/components/schemas/Confidence"}
        reasons: {type: [array, "null"], items: {type: string}}

    Identity:
      type: object
      required: [id, revision, cluster, job_id]
      properties:
        id: {description: The attempt's id., type: string}
        revision: {type: integer, minimum: 1}
        cluster: {type: string}
        job_id: {type: string}

    Sizing:
      allOf:
        - $ref: "#/components/schemas/Identity"
        - $ref: "#/components/schemas/Advice"

    Job:
      $ref: "#/components/schemas/Identity"
      required: [user, name, account, partition, phase, state, submit, start, end, node_list, nodes, cpus, gpus, time_limit_s,
        mem_request_bytes, gpu_capacity_bytes, peak_mem_bytes, peak_vram_bytes, gpu_busy, sizing, placement]
      properties:
        user: {description: "A pseudonym, unless the server knows the name and the caller may have it.", type: string}
        name: {type: string}
        account: {type: string}
        partition: {type: string}
        phase: {description: '"final" is ended with its peaks known.', enum: [held, pending, running, ended, final]}
        state: {description: The scheduler's word., type: string}
        submit: {$ref: "#/components/schemas/Time"}
        start: {$ref: "#/components/schemas/Time"}
        end: {$ref: "#/components/schemas/Time"}
        node_list: {$ref: "#/components/schemas/Texts"}
        nodes: {$ref: "#/components/schemas/Whole"}
        cpus: {$ref: "#/components/schemas/Amount"}
        gpus: {$ref: "#/components/schemas/Whole"}
        time_limit_s: {$ref: "#/components/schemas/Whole"}
        mem_request_bytes: {$ref: "#/components/schemas/Whole"}
        gpu_capacity_bytes: {$ref: "#/components/schemas/Whole"}
        peak_mem_bytes: {$ref: "#/components/schemas/Whole"}
        peak_vram_bytes: {$ref: "#/components/schemas/Whole"}
        gpu_busy: {$ref: "#/components/schemas/Share"}
        sizing: {oneOf: [{type: "null"}, {$ref: "#/components/schemas/Sizing"}]}
        placement: {oneOf: [{type: "null"}, {$ref: ../../schemas/public/placement.v1.json}]}

    Node:
      type: object
      required: [cluster, name, partitions, unavailable, silent, measured, cpus, held_cpus, mem_bytes, held_mem_bytes, gpus]
      properties:
        cluster: {type: string}
        name: {type: string}
        partitions: {description: Empty serves every partition., $ref: "#/components/schemas/Texts"}
        unavailable: {description: Down or draining., type: boolean}
        silent: {description: "It used to send samples, and has stopped.", type: boolean}
        measured: {description: When it last reported., $ref: "#/components/schemas/Time"}
        cpus: {$ref: "#/components/schemas/Amount"}
        held_cpus: {description: By running jobs and reservations., type: number}
        mem_bytes: {$ref: "#/components/schemas/Whole"}
        held_mem_bytes: {type: integer}
        gpus:
          description: By their index in placements.
          type: array
          items:
            type: object
            required: [uuid, model, state, fault, capacity_bytes, used_bytes, busy, job_ids]
            properties:
              uuid: {description: Empty until the node's agent has told it., type: string}
              model: {type: string}
              state: {enum: [free, reserved, held, shared, idle, faulty, unavailable]}
              fault: {description: Empty when it is healthy., type: string}
              capacity_bytes: {$ref: "#/components/schemas/Whole"}
              used_bytes: {$ref: "#/components/schemas/Whole"}
              busy: {$ref: "#/components/schemas/Share"}
              job_ids: {description: Those of its jobs that the caller may see., $ref: "#/components/schemas/Texts"}

    Status:
      type: object
      required: [version, replay, clusters, troubles, warnings, jobs, rejected, caller]
      properties:
        version: {type: string}
        caller:
          description: Who the server takes this request to be from.
          type: object
          required: [role, name]
          properties:
            role: {enum: [researcher, reader, admin]}
            name: {description: "A login name, or empty if none is proven.", type: string}
        replay: {description: "The results are of files, and will not change.", type: boolean}
        clusters:
          type: array
          items:
            type: object
            required: [name, time]
            properties:
              name: {type: string}
              time: {description: The event time of its latest result., $ref: "#/components/schemas/Time"}
        troubles: {description: "The parts of this process, and the collectors and agents, that are not working.", $ref: "#/components/schemas/Texts"}
        warnings: {description: "The parts that are still starting, and clocks that have jumped.", $ref: "#/components/schemas/Texts"}
        jobs: {description: How many attempts are in memory., type: integer}
        rejected: {description: How many rejected records it has seen., type: integer}
