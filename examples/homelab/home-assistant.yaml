# A Home Assistant package: "Ask Freehold ..." is sent to the inbox, and the reply is spoken.
# In secrets.yaml:  freehold_authorization: Bearer KEY

rest_command:
  freehold:
    url: https://freehold.home.arpa/api/inbox/voice
    method: post
    content_type: application/json
    # Longer than `wait`, after which Freehold says that the answer will follow.
    timeout: 20
    headers:
      Authorization: !secret freehold_authorization
      Idempotency-Key: "{{ key }}"
    # Home Assistant turns speech such as "42" into a number, so it is made text again.
    payload: >-
      {{ {"text": text | string, "conversation": speaker | string, "wait": 15} | to_json }}

automation:
  - id: ask_freehold
    alias: Ask Freehold
    mode: parallel
    triggers:
      - trigger: conversation
        command:
          - "(ask|tell) freehold {request}"
    actions:
      - action: rest_command.freehold
        continue_on_error: true
        data:
          text: "{{ trigger.slots.request }}"
          speaker: "{{ trigger.device_id or 'assist' }}"
          key: "{{ context.id }}"
        response_variable: reply
      - set_conversation_response: >-
          {{ reply.content.speech if reply is defined and reply.status == 200
             else "Freehold did not answer." }}
