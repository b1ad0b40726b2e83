import {
  DecryptCommand,
  type DecryptCommandInput,
  type DecryptCommandOutput,
  GenerateDataKeyCommand,
  type GenerateDataKeyCommandInput,
  type GenerateDataKeyCommandOutput,
  KMSClient,
  type KMSClientConfig,
} from "@aws-sdk/client-kms";

type Options = { readonly abortSignal: AbortSignal };

export interface Kms {
  generateDataKey(input: GenerateDataKeyCommandInput, options: Options): Promise<GenerateDataKeyCommandOutput>;
  decrypt(input: DecryptCommandInput, options: Options): Promise<DecryptCommandOutput>;
}

/** Only the two calls that we make, so that a bundle leaves the other fifty out. */
export function kmsClient(config: KMSClientConfig): Kms {
  const client = new KMSClient(config);
  return {
    generateDataKey: (input, options) => client.send(new GenerateDataKeyCommand(input), options),
    decrypt: (input, options) => client.send(new DecryptCommand(input), options),
  };
}
