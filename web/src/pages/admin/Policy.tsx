import { Problem } from "../../ui/Problem";
import { useResource } from "../../ui/useResource";
import { Loaded } from "../parts/Loaded";
import { Section } from "../parts/Sheet";
import { Draft } from "../policy/Draft";
import { Rules } from "../policy/Rules";
import "../policy/policy.css";

export function Policy() {
  const policy = useResource("/admin/policy");
  return (
    <>
      <Section title="Policy" hint="The rules in force. Every call to a tool is judged by them.">
        <Loaded from={policy}>
          {({ problem, unknown_tools, faults, rules, files, policies }) => (
            <>
              <Problem text={problem && `The files in policies/ were refused. ${problem}`} />
              {[...faults, ...unknown_tools].map((fault) => (
                <Problem key={fault} text={fault} />
              ))}
              <Rules rules={rules} files={Object.keys(files)} policies={Object.keys(policies)} />
            </>
          )}
        </Loaded>
      </Section>
      {policy.data && <Draft inForce={policy.data} onSaved={policy.reload} />}
    </>
  );
}
