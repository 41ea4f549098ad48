# Each source language has an encoder of its own; the decoder is shared.
tasks:
  en-digits:
    src_tgt: en-digits
    enc_sharing_group: [en]
    dec_sharing_group: [digits]
    path_src: numbers.en
    path_tgt: numbers.digits
    weight: 1
    introduce_at_training_step: 0
  de-digits:
    src_tgt: de-digits
    enc_sharing_group: [de]
    dec_sharing_group: [digits]
    path_src: numbers.de
    path_tgt: numbers.digits
    weight: 1
    introduce_at_training_step: 0
src_vocab: {en: vocabulary.txt, de: vocabulary.txt}
tgt_vocab: {digits: vocabulary.txt}

model_dim: 64
heads: 4
enc_layers: [1]
dec_layers: [1]

batch_type: sents
batch_size: 16
max_length: 16
optim: adam
learning_rate: 0.003
decay_method: none
train_steps: 200
report_every: 50
seed: 1

save_model: out/model
save_checkpoint_steps: 200
