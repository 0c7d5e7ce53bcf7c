asyncapi: 3.0.0
info:
  title: shiftwatch
  version: 0.1.0
  description: Device readings in, change alarms out. The addresses are the default topic names.
  license:
    name: Apache-2.0
defaultContentType: application/json

servers:
  kafka:
    host: 127.0.0.1:9092
    protocol: kafka

channels:
  readings:
    address: "{topic}"
    description: A stream's topic, keyed by the device. A config can map other payloads onto these.
    parameters:
      topic:
        description: The stream's `topic` setting.
    messages:
      sensor:
        payload:
          anyOf:
            - type: object
              description: Each number at the top level is watched.
              properties:
                time: {$ref: "#/components/schemas/time"}
            - type: number
            - $ref: "#/components/schemas/row"
        examples:
          - payload: {time: "2027-01-02T10:00:00Z", pressure: 1.2, flow: 31}
      audio:
        payload:
          type: object
          required: [features]
          properties:
            time: {$ref: "#/components/schemas/time"}
            hop_seconds: {type: number, minimum: 0}
            features:
              anyOf:
                - $ref: "#/components/schemas/row"
                - {type: array, items: {$ref: "#/components/schemas/row"}}
        examples:
          - payload: {time: 1798884000, hop_seconds: 0.02, features: [[-41.5, 3.25], [-40.75, 2.5]]}
      curve:
        payload:
          type: object
          required: [values]
          properties:
            time: {$ref: "#/components/schemas/time"}
            values: {$ref: "#/components/schemas/row"}
            grid: {type: array, items: {type: number}}
            axis: {type: string, maxLength: 80, description: What the grid measures.}
        examples:
          - payload: {time: "2027-01-02", values: [4.1, null, 4.6], grid: [1, 3, 12]}

  alarms:
    address: shiftwatch.alarms
    description: Keyed by the device, and published at least once. Consumers ignore other values of `type`.
    messages:
      change:
        headers:
          type: object
          description: CloudEvents 1.0 in binary mode.
          required: [ce_specversion, ce_id, ce_source, ce_type, content-type]
          properties:
            ce_specversion: {const: "1.0"}
            ce_id: {type: string}
            ce_source: {type: string, pattern: ^/shiftwatch/}
            ce_type: {const: shiftwatch.change}
            ce_subject: {type: string, description: "The key, percent-encoded."}
            ce_time: {type: string, format: date-time}
            content-type: {const: application/json}
        payload:
          $ref: ./alarm.schema.json
      silence:
        description: From a stream with `silence_seconds`. Its headers are those of a change, with their own `ce_type`.
        payload:
          type: object
          required: [schema, type, id, stream, key, last, seconds, summary, incident, severity, labels]
          properties:
            schema: {const: 1}
            type: {const: silence}
            id: {type: string}
            stream: {type: string}
            key: {type: string}
            last: {type: object, description: "The `index` and `time` of the key's last row."}
            seconds: {type: number}
            summary: {type: string}
            incident: {type: string, description: Its own id. A silence is an incident of its own.}
            severity: {const: warning}
            labels: {type: object, additionalProperties: {type: string}}
      closed:
        description: An incident is over, other than by an alarm with `ends`. Its headers are those of a change.
        payload:
          type: object
          required: [schema, type, id, stream, key, incident, reason, summary]
          properties:
            schema: {const: 1}
            type: {const: closed}
            id: {type: string}
            stream: {type: string}
            key: {type: string}
            incident: {type: string}
            reason: {enum: [accepted, reset, expired, heard]}
            suppressed: {const: rule, description: Only if all its alarms were held back.}
            summary: {type: string}
      storm:
        description: Many keys of a stream changed together. It comes again as it grows, and when it is over.
        payload:
          type: object
          required: [schema, type, id, stream, key, incident, summary, severity, count, open, since, span]
          properties:
            schema: {const: 1}
            type: {const: storm}
            id: {type: string}
            stream: {type: string}
            key: {const: "*"}
            incident: {type: string, description: "The id of the storm's first notice."}
            ends: {type: string, description: "The same, on its last notice only."}
            summary: {type: string}
            severity: {enum: [info, warning, critical]}
            count: {type: integer, description: Keys that have been part of it.}
            open: {type: integer, description: Those of them whose incidents are still open.}
            since: {type: [string, "null"], description: The earliest onset.}
            span: {type: array, items: {type: number}, description: "Its first and last possible onset, in epoch seconds."}
            fields: {type: array, items: {type: string}}
            direction: {enum: [up, down, null]}
            labels: {type: object, additionalProperties: {type: string}}
            groups: {type: object, description: "For each label, its commonest values and their counts."}
            keys: {type: array, items: {type: string}, maxItems: 20}

  deadLetters:
    address: shiftwatch.dead-letters
    messages:
      deadLetter:
        description: A record that could not be used, with its own key, value and headers, and these besides.
        contentType: application/octet-stream
        headers:
          type: object
          required: [shiftwatch.stream, shiftwatch.topic, shiftwatch.partition, shiftwatch.offset, shiftwatch.reason]
          properties:
            shiftwatch.stream: {type: string}
            shiftwatch.topic: {type: string}
            shiftwatch.partition: {type: string}
            shiftwatch.offset: {type: string}
            shiftwatch.timestamp: {type: string}
            shiftwatch.reason: {type: string}
            shiftwatch.truncated-from: {type: string, description: "The value's size, if the broker took only its start."}

operations:
  watch:
    action: receive
    channel: {$ref: "#/channels/readings"}
  raiseAlarm:
    action: send
    channel: {$ref: "#/channels/alarms"}
  setAside:
    action: send
    channel: {$ref: "#/channels/deadLetters"}

components:
  schemas:
    time:
      type: [string, number, "null"]
      description: ISO 8601, or seconds, milliseconds, microseconds or nanoseconds since 1970.
    row:
      type: array
      items: {type: [number, "null"]}
