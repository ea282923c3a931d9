openapi: 3.1.0
info:
  title: Beacon
  version: "1"
  description: Send notifications, ask what became of them, and cancel them. A body may hold 1 MiB.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers: [{url: /api/v1}]
security: [{token: []}]
paths:
  /notifications:
    post:
      operationId: send
      summary: Send one notification
      description: It is committed before the answer. Repeating a request with the same key is safe.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Request"}}}
      responses:
        "202":
          description: Committed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Accepted"}}}
          links:
            status: {operationId: status, parameters: {key: "$response.body#/key"}}
            cancel: {operationId: cancel, parameters: {key: "$response.body#/key"}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/NotJson"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /batches:
    post:
      operationId: sendMany
      summary: Send many notifications, all or none
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [notifications]
              additionalProperties: false
              properties:
                notifications: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Request"}}
      responses:
        "202":
          description: All are committed. The answers are in the order of the requests.
          content:
            application/json:
              schema:
                type: object
                required: [notifications]
                properties:
                  notifications: {type: array, items: {$ref: "#/components/schemas/Accepted"}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "415": {$ref: "#/components/responses/NotJson"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /notifications/{key}:
    parameters:
      - name: key
        in: path
        required: true
        description: The idempotency key, percent-encoded.
        schema: {$ref: "#/components/schemas/Key"}
        example: receipt-42
    get:
      operationId: status
      summary: What became of a notification
      responses:
        "200":
          description: The notification and its deliveries.
          content: {application/json: {schema: {$ref: "#/components/schemas/Notification"}}}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404":
          description: No notification has this key.
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: cancel
      summary: Stop whatever of a notification has not gone yet
      description: Its status can still be read. The key stays cancelled, even if it has not been sent yet.
      responses:
        "202":
          description: The cancellation is committed.
          content:
            application/json:
              schema:
                type: object
                required: [id, key]
                properties:
                  id: {type: string, format: uuid}
                  key: {type: string}
        "400": {$ref: "#/components/responses/Invalid"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "503": {$ref: "#/components/responses/Unavailable"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: One of the setting `api-tokens`.}
  responses:
    Invalid:
      description: The request is wrong, and nothing was written. The error names the cause.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Unauthorized:
      description: The token is missing or wrong.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    TooLarge:
      description: The body is over 1 MiB.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    NotJson:
      description: The Content-Type is not application/json.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Unavailable:
      description: The database can't be reached. Repeat the request, with the same keys.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string}
    Key:
      type: string
      minLength: 1
      maxLength: 255
      description: Not blank, and without control characters. It is stored readable.
    Request:
      type: object
      description: Give either `user_id` or `to`.
      required: [idempotency_key, type]
      additionalProperties: false
      examples:
        - {idempotency_key: receipt-42, type: PAYMENT_RECEIPT, user_id: u1, context: {amount: 12.50}}
      properties:
        idempotency_key: {$ref: "#/components/schemas/Key"}
        type: {type: string, minLength: 1, description: A built-in type such as OTP or one under the setting `types`.}
        user_id: {type: [string, integer, "null"]}
        to:
          type: [object, "null"]
          description: Addresses given directly. At least one is needed.
          additionalProperties: false
          properties:
            phone: {type: [string, "null"], description: In E.164 form.}
            email: {type: [string, "null"]}
            push_tokens: {type: array, items: {type: string}}
            chat: {type: [string, "null"], description: A chat URL.}
            locale: {type: [string, "null"]}
            timezone: {type: [string, "null"], description: An IANA name.}
        context:
          type: [object, "null"]
          description: The template's values. A fraction is read as an exact decimal.
        priority: {type: [string, "null"], description: "HIGH, MEDIUM or LOW, in any letter case. By default, the type's."}
        channels:
          type: [array, "null"]
          items: {type: string}
          description: Of sms, email, push, inbox and chat, in any letter case. By default, the type's.
        scheduled_at: {type: [string, "null"], description: "An RFC 3339 time with its offset, such as 2030-01-31T09:00:00Z."}
        expires_at: {type: [string, "null"], description: As for `scheduled_at`.}
        reply_to: {type: [string, "null"]}
        attachments:
          type: array
          maxItems: 20
          items:
            type: object
            required: [filename, content]
            additionalProperties: false
            properties:
              filename: {type: string}
              content: {type: string, contentEncoding: base64}
              content_type: {type: string, default: application/octet-stream}
        data:
          type: [object, "null"]
          additionalProperties: {type: string}
          description: For the app that gets a push, or shows the inbox.
    Accepted:
      type: object
      required: [id, key, status, duplicate]
      properties:
        id: {type: string, format: uuid}
        key: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        duplicate: {type: boolean, description: Whether this key had already been used.}
    Status:
      type: string
      enum: [CREATED, QUEUED, SENT, DELIVERED, BOUNCED, FAILED, SUPPRESSED, CANCELLED, EXPIRED]
    Notification:
      type: object
      required: [id, key, status, type, user_id, priority, created_at, deliveries, cancelled_at, too_late]
      properties:
        id: {type: string, format: uuid}
        key: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        type: {type: string}
        user_id: {type: [string, "null"]}
        priority: {type: string, enum: [HIGH, MEDIUM, LOW]}
        created_at: {type: string, format: date-time}
        deliveries: {type: array, items: {$ref: "#/components/schemas/Delivery"}}
        cancelled_at: {type: [string, "null"], format: date-time}
        too_late:
          type: array
          items: {type: string}
          description: The channels that it went on in spite of being cancelled.
    Delivery:
      type: object
      required: [id, channel, status, provider, attempts, due_at, reason, provider_message_id, updated_at]
      properties:
        id: {type: integer, format: int64}
        channel: {type: [string, "null"], description: "Null stands for the whole notification, before fan-out."}
        status: {$ref: "#/components/schemas/Status"}
        provider: {type: [string, "null"]}
        attempts: {type: integer}
        due_at: {type: [string, "null"], format: date-time, description: When it is next tried.}
        reason: {type: [string, "null"]}
        provider_message_id: {type: [string, "null"]}
        updated_at: {type: string, format: date-time}
