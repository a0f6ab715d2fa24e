//! Validly signed bundles that a client must refuse: from stolen keys, or from authorities gone bad.

use mockingbird_models::FEATURES;
use mockingbird_schema::{Collected, Draft, Grant, Micros, Pace, PublicKey, Signer, Trust, cosign};
use prost::Message;
use tract_onnx::pb::{GraphProto, ModelProto, NodeProto, StringStringEntryProto};

use crate::support::DAY;
use crate::support::authority::{ALICE, BOB, Client, LARGE, SMALL, START, with_epoch};

fn signed(epoch: u64, signer: &Signer) -> Vec<u8> {
    with_epoch(&SMALL, epoch).sign(signer).unwrap()
}

fn both() -> Trust {
    Trust::new(2, vec![ALICE.identity().public(), BOB.identity().public()]).unwrap()
}

#[test]
fn a_revocation_undoes_a_stolen_keys_fast_forward() {
    let (mut client, stolen) = (Client::holding(&SMALL), ALICE.signer(1, 0));
    client.accepts(&signed(u64::MAX, &stolen));
    client.reopen();
    client.refuses(&signed(6, &ALICE.signer(2, 0)), "rollback");
    client.accepts(&signed(6, &ALICE.signer(3, 3)));
    client.reopen();
    client.refuses(&signed(u64::MAX, &stolen), "revoked signing key number 1");
    client.refuses(&signed(5, &ALICE.signer(3, 3)), "rollback");
    client.accepts(&signed(7, &ALICE.signer(3, 3)));
}

#[test]
fn a_client_that_was_offline_across_two_rotations_catches_up() {
    let client = Client::holding(&SMALL);
    client.accepts(&signed(90, &ALICE.signer(3, 2)));
    client.refuses(&signed(91, &ALICE.signer(1, 0)), "revoked");
    client.accepts(&signed(91, &ALICE.signer(3, 2)));
}

#[test]
fn one_key_counts_once_toward_a_threshold() {
    let (client, once) = (Client::trusting(both()), ALICE.sign(&SMALL));
    client.refuses(&once, "signed by 1 of the trusted authorities, and needs 2");

    let count_at = 14 + u32::from_le_bytes(once[10..14].try_into().unwrap()) as usize;
    let endorsement = |bundle: &[u8]| bundle[count_at + 1..][..208].to_vec();
    for second in [once.clone(), SMALL.sign(&ALICE.signer(2, 0)).unwrap()] {
        client.refuses(
            &[&once[..count_at], &[2], &endorsement(&second), &once[count_at + 1..]].concat(),
            "signed twice",
        );
    }
    let alices = ALICE.signer(1, 0);
    let shared =
        Signer { certificate: BOB.identity().certify(alices.certificate.grant), key: alices.key };
    client.refuses(&cosign(&once, &shared).unwrap(), "signed twice");
    client.accepts(&cosign(&once, &BOB.signer(1, 0)).unwrap());
}

#[test]
fn a_weak_key_an_expired_certificate_and_a_second_bundle_for_an_epoch_are_refused() {
    let (client, good) = (Client::holding(&SMALL), ALICE.signer(1, 0));
    let certified =
        |grant| Signer { certificate: ALICE.identity().certify(grant), key: good.key.clone() };
    let neutral_point = PublicKey(std::array::from_fn(|at| (at == 0).into()));
    client.refuses(
        &signed(6, &certified(Grant { signing_key: neutral_point, ..good.certificate.grant })),
        "weak",
    );
    client.refuses(
        &signed(6, &certified(Grant { expires: *START + DAY, ..good.certificate.grant })),
        "certificate expires too soon",
    );
    let mut twin = with_epoch(&SMALL, 5);
    twin.manifest.walk.pool = 2;
    client.refuses(&ALICE.sign(&twin), "two different bundles for epoch 5");
    client.accepts(&signed(6, &good));
}

type Change<'a, T> = &'a dyn Fn(&mut T);

fn each_is_refused<'a>(changes: impl IntoIterator<Item = (&'a str, impl Fn(&mut Draft))>) {
    let client = Client::holding(&LARGE);
    for (epoch, (cause, change)) in (6..).zip(changes) {
        let mut draft = with_epoch(&LARGE, epoch);
        change(&mut draft);
        client.refuses(&ALICE.sign(&draft), cause);
        client.accepts(&ALICE.sign(&with_epoch(&LARGE, epoch)));
    }
}

#[test]
fn a_model_that_is_huge_slow_external_or_not_a_number_is_refused() {
    let changes: [(&str, Change<GraphProto>); 10] = [
        ("the limit is", &|graph| graph.doc_string = " ".repeat(3 << 20)),
        ("shape does not match", &|graph| {
            graph.initializer[0].dims = vec![FEATURES as i64, 1 << 40]
        }),
        ("wrong type", &|graph| graph.node[0].input.reverse()),
        ("not a chain", &|graph| graph.node[2].op_type = "Loop".into()),
        ("more than 32 operators", &|graph| graph.node.extend(vec![graph.node[2].clone(); 40])),
        ("beside its weights", &|graph| graph.node.extend(vec![NodeProto::default(); 500_000])),
        ("one row of features", &|graph| graph.input[0].r#type = graph.output[0].r#type.clone()),
        ("external file", &|graph| {
            let location =
                StringStringEntryProto { key: "location".into(), value: "weights.bin".into() };
            graph.initializer[0].external_data.push(location);
        }),
        ("not a probability", &|graph| graph.initializer.last_mut().unwrap().raw_data.fill(0xff)),
        ("does not give the answers", &|graph| graph.initializer[0].raw_data.reverse()),
    ];
    each_is_refused(changes.map(|(cause, change)| {
        (cause, move |draft: &mut Draft| {
            let mut model = ModelProto::decode(&draft.detector[..]).unwrap();
            change(model.graph.as_mut().unwrap());
            draft.detector = model.encode_to_vec();
        })
    }));
}

#[test]
fn parameters_that_would_never_end_flood_the_link_or_stop_at_telling_moments_are_refused() {
    fn pace(draft: &mut Draft) -> &mut Pace {
        &mut draft.manifest.paces[0].pace
    }
    let changes: [(&str, Change<Draft>); 12] = [
        ("1 to 1,000 steps", &|draft| draft.manifest.walk.most_steps = u32::MAX),
        ("α is not", &|draft| draft.manifest.walk.alpha_full_duplex = f32::NAN),
        ("pool of targets", &|draft| draft.manifest.walk.pool = u32::MAX),
        ("a beat is not", &|draft| pace(draft).murmur.beat = Micros::NEVER),
        ("over 90 days", &|draft| draft.manifest.validity.valid_until = *START + 91 * DAY),
        ("to 5,000 slots", &|draft| pace(draft).surge.rates.push(60_000)),
        ("flood the link", &|draft| pace(draft).stream.busy_percent = 0),
        ("huge burst", &|draft| draft.references.listings[0].references[0].0[1] = u32::MAX),
        ("too dense", &|draft| drop(pace(draft).surge.stretches.splice(..0, [2; 50]))),
        ("a trigger is not", &|draft| pace(draft).murmur.opening = 1),
        ("default level has no pace", &|draft| draft.manifest.paces.truncate(1)),
        ("newer than itself", &|draft| {
            draft.manifest.collected = Some(Collected { oldest: *START, newest: *START + DAY })
        }),
    ];
    each_is_refused(changes);
}
